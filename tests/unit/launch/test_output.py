from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from trainmark.launch import output


def passed_on(chunks):
    with mock.patch.multiple(output, HEAD_BYTES=40, TAIL_BYTES=20, READ_BYTES=10):
        capped = output.CappedOutput()
        parts = [capped.add(chunk.encode()) for chunk in chunks]
        lost = capped.left_out
        return "\n".join(part for part in [*parts, capped.flush()] if part is not None), lost


def test_short_output_is_passed_on_line_for_line():
    assert passed_on(["a\n\nb", "c\n", "\n", "d"]) == ("a\n\nbc\n\nd", 0)


@given(st.lists(st.text("12\n", min_size=1, max_size=10), max_size=60))
def test_any_output_keeps_its_beginning_and_its_end_in_bounded_space(chunks):
    kept, lost = passed_on(chunks)
    head, _, tail = kept.replace("\n", "").partition(
        f"[trainmark left out {lost} bytes of output here]"
    )
    whole = "".join(chunks)
    if lost:
        assert head.startswith(whole[:40].replace("\n", ""))
        assert tail == whole[-20:].replace("\n", "")
        assert len(head) <= 60
    else:
        assert head == whole.replace("\n", "")
