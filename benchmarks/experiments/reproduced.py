"""Rewrite the tables of ``book/reproduced.md`` that hold numbers, from the stored results."""

import json
import re
from pathlib import Path

import numpy as np

import mmbook as mm
from mmbook.study.statistics import gap_closed

ROOT = Path(__file__).parents[2]
RESULTS, PAGE = ROOT / "data" / "results", ROOT / "book" / "reproduced.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def twin():
    stored = json.loads((RESULTS / "twin-cnn.json").read_text())

    def both(figure, name, x=0, over=None, form=".0%"):
        """A score on seen and on new channels, perhaps as a share of another method's."""
        i = stored[figure]["x"].index(x)
        means = [stored[figure][test] for test in ("seen", "new")]
        return [f"{m[name][0][i] / (m[over][0][i] if over else 1):{form}}" for m in means]

    def rate(figure, name="cnn", x=0):
        return both(figure, name, x, "mo-altmin")

    headline = "[Section V-B](twin-cnn.ipynb#The-paper's-figures,-under-both-tests)"
    noise = "(twin-cnn.ipynb#Noisy-copies-and-test-noise)"
    model = "(twin-cnn.ipynb#Clusters-and-spread)"
    design = "(twin-cnn.ipynb#Designing-beamformers)"
    bits = "(quantization.ipynb#The-paper's-Figure-7)"
    items = {
        f"{headline}: the selector is accurate, and beats greedy search": {
            "Best subset found": both("headline", "gap accuracy"),
            "Gap closed by the CNN": both("headline", "gap cnn"),
            "Gap closed by greedy search": both("headline", "gap greedy"),
        },
        f"[Fig. 3(a)]{noise}: 150 noisy copies suffice": {
            f"Error with {n} copies, at 4 of 8×8": both("fig3a", "error", n, form=".3f")
            for n in (20, 200)
        },
        f"[Fig. 3(b)]{noise}: accurate from a CSI SNR of 0 dB": {
            "Best subset found there": both("fig3b", "accuracy 16"),
            "Error there": both("fig3b", "error 16", form=".3f"),
        },
        f"[Fig. 3(c, d)]{model}: robust to clusters and spread": {
            "Rate with 6 clusters": rate("fig3c", x=6),
            "Rate at a spread of 10°, trained at 5°": rate("fig3d", x=10),
        },
        "[Fig. 4](twin-cnn.ipynb#Selecting-antennas): close to branch-and-bound": {
            "Share of its rate, with one stream": both("fig4a", "cnn", over="bab"),
            "The same for random antennas": both("fig4a", "random", over="bab"),
        },
        f"[Fig. 5]{design}: close to MO-AltMin, and above the MLP": {
            "Rate": rate("fig5b"),
            "The MLP's rate": rate("fig5b", "mlp"),
            "Rate with one stream, at 8 of 16×16": rate("fig5a"),
        },
        "[Fig. 6](twin-cnn.ipynb#Imperfect-channel-knowledge): more robust to noise": {
            "Rate at an SNR and a CSI SNR of 10 dB": rate("fig6", x=10),
            "The same at a CSI SNR of 0 dB": rate("fig6"),
        },
        f"[Table I]{design}: second to MO-AltMin": {
            "Aligned γ_F over MO-AltMin's, for three streams at 8 of 16×16": both(
                "table1", "cnn F aligned", 3, "mo-altmin F aligned", ".1f"
            ),
        },
        f"[Fig. 7]{bits}: one bit falls below SOMP, and five suffice": {
            "SOMP's rate": rate("fig7a", "somp"),
            "Rate, rounded to one bit": rate("fig7a", "rounded"),
            "Rate, trained at one bit": rate("fig7a", "trained"),
            "Share of the float rate at five bits": both("fig7b", "both", 5, "float"),
        },
    }
    rows = [
        ["" if i else item, measure, *scores]
        for item, measures in items.items()
        for i, (measure, scores) in enumerate(measures.items())
    ]
    return table(["The paper reports", "What we measured", "Seen", "New"], rows)


def lenet():
    """On the cells of the chapter, at 0 dB."""
    U = mm.user_channels(500, n_users=10, n_tx=144, seed=102)
    stored = {n: np.load(RESULTS / "user-lenet" / f"{n}.npz") for n in ("clean", "three", "noisy")}
    records = {name: json.loads(str(file["record"])) for name, file in stored.items()}

    def rate(n, method):
        method = method[: len(U)] if isinstance(method, np.ndarray) else method
        return mm.select_users(U, n, snr_db=0, method=method).rate(U)

    def closed(n, method):
        share, half = gap_closed(rate(n, method), rate(n, "random"), rate(n, "bab"))
        return f"{100 * share:.1f} ± {100 * half:.1f}%"

    def training(name):
        return f"{len(records[name]['curves']['loss'])} epochs"

    rows = []
    for figure, n, name in ((3, 6, "clean"), (4, 3, "three")):
        picks = stored[name]["1.0"]
        found = (
            f"{rate(n, picks).mean() / rate(n, 'bab').mean():.1%} of the best sum rate. "
            f"Gap closed: the CNN {closed(n, picks)}, the strongest users {closed(n, 'norm')}, "
            f"the swarm {closed(n, 'bpso')}"
        )
        claim = f"At {n} of 10 the CNN is close to exhaustive search, above the swarm and greedy"
        link = f"[Fig. {figure}](user-cnn.ipynb#What-does-it-buy?)"
        rows.append([link, claim, found, training(name)])

    name = "noisy"
    link = "(user-cnn.ipynb#Imperfect-channel-knowledge)"
    perfect, picks = rate(6, stored[name]["1.0"]).mean(), stored[name]["0.7"][: len(U)]
    both = mm.precode_users(mm.mixed_estimate(U, 0.7, seed=103), picks, snr_db=0).rate(U)
    found = (
        "At ξ = 0.7 the CNN trained on estimates loses "
        f"{1 - rate(6, picks).mean() / perfect:.1%} of its sum rate if only the selector sees the "
        f"estimate, and {1 - both.mean() / perfect:.0%} if the precoder does too"
    )
    rows.append([f"[Fig. 5]{link}", "Little loss at ξ = 0.9 and 0.7", found, training(name)])
    noisy, clean = (closed(6, stored[name]["0.7"]) for name in ("noisy", "clean"))
    found = f"Gap closed at ξ = 0.7: {noisy} trained on estimates, {clean} on true channels"
    claim = "Training on estimates makes it robust"
    rows.append([f"[Section I-A]{link}", claim, found, training("noisy")])
    return table(["Item", "The paper reports", "Our result", "Training"], rows)


def rewritten(text):
    """The page, with what stands between each pair of markers made afresh."""
    for make in (twin, lenet):
        markers = f"(<!-- {make.__name__} -->\n\n).*?(\n<!-- end -->)"
        text, found = re.subn(markers, rf"\g<1>{make()}\g<2>", text, flags=re.S)
        if found != 1:
            raise SystemExit(f"{PAGE} must have one pair of markers for {make.__name__}")
    return text


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), "utf-8")
