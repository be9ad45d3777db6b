import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from phenotypes_builders import read

from oncorisk.core.concepts import CONCEPTS
from oncorisk.models.phenotypes import scanning
from oncorisk.models.phenotypes.findings import FIELDS, Span
from oncorisk.models.phenotypes.note import Note
from oncorisk.models.phenotypes.reading import read_phenotypes
from oncorisk.models.phenotypes.rules import RulesTagger

IDC = "Left breast, lumpectomy: invasive ductal carcinoma"
REPORT = """FINAL DIAGNOSIS:
A. Sentinel lymph node, right axilla, biopsy: metastatic carcinoma in one of two lymph nodes (1/2).
B. Breast, right, mastectomy: invasive lobular carcinoma, Nottingham grade 2, 2.4 x 1.1 cm.
   Ductal carcinoma in situ, high grade, spanning 6 cm. Closest margin 0.3 cm.
C. Lymph nodes, right axilla, dissection: 3/14 positive.
Estrogen receptor:        Positive (95%)
Progesterone receptor:    Negative (0%)
HER2 (IHC):               Equivocal (2+)
HER2 (FISH):              Not amplified
"""

CASES = {
    f"{kind} {number}": case
    for kind, cases in tomllib.loads(Path(__file__).with_name("cases.toml").read_text("utf-8")).items()
    for number, case in enumerate(cases, 1)
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_note_gives_its_fields(case):
    found = read(case["text"])
    expected = case.get("gives", dict.fromkeys(FIELDS, "open"))
    assert {field: found.get(field, "open") for field in expected} == expected


def test_evidence_points_into_the_original_text_and_says_what_is_derived():
    text = f"İ😀 {REPORT}"
    found = RulesTagger().tag([text])[0]
    words = {field: text[each.start : each.end] for field, each in found.items()}
    assert words["histology"] == "invasive lobular carcinoma"
    assert words["size_mm"] == words["t"] == "2.4 x 1.1 cm"
    assert words["her2"].endswith("Not amplified")
    assert {field for field, each in found.items() if each.derived} == {"t", "n", "stage"}


def test_a_report_that_contradicts_itself_shows_both_values():
    finding = RulesTagger().tag([f"{IDC}, pT2. Summary: pT3."])[0]["t"]
    assert (finding.value, finding.conflicts) == ("T3", ("T2",))


def test_the_end_of_a_long_report_is_read():
    assert read("The slides were reviewed. " * 4000 + REPORT) == read(REPORT)


_PIECES = sorted({word for case in CASES.values() for word in case["text"].split(" ")})


_JUMBLES = st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=40).map(" ".join)


@settings(max_examples=300)
@given(_JUMBLES)
def test_any_jumble_gives_only_known_values_with_evidence(text):
    for field, finding in RulesTagger().tag([text])[0].items():
        assert text[finding.start : finding.end].strip()
        if field in ("size_mm", "nodes_positive"):
            assert finding.value >= 0
        else:
            assert str(finding.value) in CONCEPTS[field].values


@settings(max_examples=100)
@given(st.lists(_JUMBLES, max_size=3))
@example([REPORT, *(case["text"] for case in CASES.values())])
def test_every_scan_finds_what_re_finds_alone(texts):
    find = scanning.Scanner.find

    def checked(scanner, *arguments):
        found = find(scanner, *arguments)
        with patch.object(scanning, "pcre2", None):
            assert [each.regs for each in found] == [each.regs for each in find(scanner, *arguments)]
        return found

    assert scanning.pcre2
    with patch.object(scanning.Scanner, "find", checked):
        RulesTagger().tag(texts)


def test_a_note_is_read_the_same_among_many_others():
    texts = [case["text"] for case in CASES.values()] + ["Seen for a cough.", REPORT, REPORT]
    assert RulesTagger().tag(texts) == [RulesTagger().tag([text])[0] for text in texts]


def test_the_rules_do_not_import_torch():
    check = "import sys, oncorisk.jobs.phenotype_file; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize(
    ("marked", "label", "expected"),
    [
        ("1.1 cm", "size-value", {"size_mm": 24, "t": "T2"}),
        ("nuclear score 1", "grade-value", {}),
        ("duct", "htype-value", {}),
    ],
)
def test_a_span_that_marks_part_of_a_value_is_read_as_the_whole_or_not_at_all(marked, label, expected):
    text = "Breast tumor, 2.4 x 1.1 cm, nuclear score 1. Mammary duct ectasia."
    span = Span(text.index(marked), text.index(marked) + len(marked), label)
    assert {field: each.value for field, each in read_phenotypes(Note(text), [span]).items()} == expected
