from support.options_page import PAGE, page
from trainmark.options.declarations import OPTIONS


def test_the_manual_has_the_options_as_they_are_declared():
    assert PAGE.read_text() == page(), "run `make docs`"
    assert "| `--repeats N` | `3` | Fresh processes for each case. | `health` | yes |" in page()
    assert all(f"`{option.flag}" in page() for option in OPTIONS.values() if not option.positional)
