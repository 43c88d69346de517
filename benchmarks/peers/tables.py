"""Figures as Markdown."""

import numpy as np


def number(value):
    """To three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def spread(values):
    """The median of the rounds, and half their range as a share of it."""
    median = np.median(values)
    return number(median) + f" ±{np.ptp(values) / 2 / median:.0%}" * (len(values) > 1)


def advantage(ours, theirs, higher_is_better=False):
    """How many times better ours is, in bold where it is worse."""
    ratio = (np.median(theirs) / np.median(ours)) ** (-1 if higher_is_better else 1)
    text = f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
    return text if ratio >= 1 else f"**{text}**"


def table(header, rows, labels=1):
    """The first `labels` columns are words, and the rest figures."""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, rule, *rows])
