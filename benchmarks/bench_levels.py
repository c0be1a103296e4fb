"""The default beamformer's rate at a low and a high SNR, on the links of the timed tables."""

import mmbook as mm
from benchmarks.bench_front_ends import cases, polished
from benchmarks.bench_links import METHODS
from benchmarks.designs import SEED, design, difference

HEADER = ("Link", "SNR (dB)", "Rate", "Best other", "Lead over it", "Share of L-BFGS")


def run():
    plain = [(f"16×{n}", mm.link_channels(100, 16, n, seed=SEED), METHODS, {}) for n in (64, 256)]
    for name, H, methods, settings in (*plain, *cases()):
        for snr_db in -10, 10:
            rates = {m: design(H, method=m, snr_db=snr_db, **settings).rate(H) for m in methods}
            ours, best = rates.pop("coordinate"), max(rates, key=lambda m: rates[m].mean())
            share = ours.mean() / polished(H, methods, snr_db, **settings).mean()
            lead = difference(ours, rates[best])
            yield name, str(snr_db), f"{ours.mean():.2f}", best, lead, f"{share:.1%}"
