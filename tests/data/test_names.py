"""Which names may be one person's."""

import pytest

from qsem.data.people.names import may_be_one_name


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Wei Li", "Li Wei"),
        ("Example, Yumeng", "Example Yu-meng"),
        ("Example, Xuefeng", "Example, Xue-Feng"),
        ("De Example, S.", "DEEXAMPLE, S"),
        ("De Example, Sam", "DEEXAMPLE, S"),
        ("Example, Mohammad K.", "Example, Md. K."),
        ("Example, A. Paul", "Example, Paul"),
        ("Example, Thomas", "Example, Th."),
        ("Example, Thomas", "Example, Th"),
        ("Example, Thomas", "EXAMPLE, TH"),
        ("Example, Yuri", "Example, Yu."),
        ("Example, Christian", "Chris Example"),
        ("Oeztal, Ab", "Oztal, Ab"),
        ("Oeztal, Ab", "Öztal, A."),
        ("Søndal, Ab", "Sondal, Ab"),
        ("Strauß, Ab", "STRAUSS, A"),
        ("Example-Sample, Ab", "Example, A."),
        ("Example, Ab-Hu", "Example, A. H."),
        ("Example Sample, Ab", "Example, A. R."),
        ("Example-Sample A.", "Example A.R."),
        ("Example, Ab van", "van Example, A. R."),
        ("Example, Ab Van", "Van Example, A. R."),
        ("EXAMPLE, AB VAN DER", "van der Example, A. R."),
        ("Example, Ab De", "De Example, Ab Ro"),
        ("Example, Ab Van", "Example, A. R."),
        ("Example, Ab Van", "Example, A. V."),
        ("Example, Ab Van", "Example, Ab Van Ro"),
        ("Prof. Dr. Ab Example", "Example, Ab, Jr."),
    ],
)
def test_spellings_of_one_name(first, second):
    assert may_be_one_name(first, second)
    assert may_be_one_name(second, first)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Wei Li", "Wei Zhang"),
        ("Li, W.", "Wang, Li"),
        ("Example, Li", "Example, Ling"),
        ("Xue, Ab", "Xu, Ab"),
        ("Example, Ab C.", "Example, Ab D."),
        ("Example, Ab-Hu", "Example, A. R."),
        ("Ab-Hu Example", "Example, AR"),
        ("Example, Ab Hu", "Example, Ab Ro"),
        ("Example, Ab R. Van", "Example, Ab S. Van"),
        ("Example, Thi Van", "Example, Thi Hoa"),
        ("Example, Li Li", "Example, Li Na"),
        ("Example, Wei De", "Example, W. M."),
        ("Example, Ab", "Example, Azed"),
        ("Example, Ab", "Example, Zed A."),
        ("", ""),
    ],
)
def test_names_of_two_people(first, second):
    assert not may_be_one_name(first, second)
    assert not may_be_one_name(second, first)
