from pathlib import Path

import pytest

from hetufinder.core.errors import InputError
from hetufinder.read.inputs import expand_inputs


def listed(content):
    Path("images.txt").write_bytes(content)
    return [path.as_posix() for path in expand_inputs(["images.txt"])]


@pytest.mark.parametrize(
    "content",
    [
        b"a.fits\ndata/b c.fits\n",
        b"\xef\xbb\xbf# old\r\n\r\n a.fits\t# deep\r\ndata\\b c.fits\r\na.fits",
        b"'a.fits',\n,\n\"data/b c.fits\"  # shallow\n",
    ],
)
def test_lists_as_people_type_them(content):
    assert listed(content) == ["a.fits", "data/b c.fits"]


def test_the_name_of_a_file_is_not_taken_for_a_comment():
    Path("#5 #b.fits").touch()
    assert listed(b"#5 #b.fits\n#6.fits\n") == ["#5 #b.fits"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_another_encoding_is_named(encoding):
    with pytest.raises(InputError, match="UTF-8"):
        listed("a.fits\n".encode(encoding))
