"""The README's chart and figures are those of docs/performance.md."""

import re

import pytest

from benchmarks import overview


def read(path):
    return (overview.DOCS / path).read_text(encoding="utf-8")


@pytest.mark.parametrize("machine", overview.MACHINES)
def test_the_chart_and_the_readme_have_the_published_means(machine):
    section = read("performance.md").partition(f"<!-- {machine.replace('-', ' ')} -->")[2]
    sentence = re.search(r"pystream's speed is (.*)\.\n", section)[1]
    sentence = sentence.replace("the best peer of each", overview.BEST)
    sentence = re.sub(r"\(in (\d+)\)", r"(\1 programs)", sentence)
    means = [part.split(" ", 1) for part in sentence.split(", ")]
    texts = re.findall(r">([^<]+)</text>", read(overview.CHART))
    drawn = list(zip(texts[1:], texts, strict=False))
    assert len(means) == len(overview.speed_ups(machine))
    assert all((mean, peer) in drawn for mean, peer in means), "run python -m benchmarks.overview"
    assert means[0][0] in read("../README.md")
