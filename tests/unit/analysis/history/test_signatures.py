import pytest

from oddout.analysis.history.signatures import Signature


@pytest.mark.parametrize("field", ["error", "share"])
@pytest.mark.parametrize(
    ("size", "is_covered"), [(0.001, True), (0.02, True), (0.5, False), (None, False)]
)
def test_baseline_covers_only_a_measured_size_within_its_margin(field, size, is_covered):
    baseline = Signature(b"key", **{field: 0.01})
    assert baseline.covers(Signature(b"key", **{field: size})) is is_covered
