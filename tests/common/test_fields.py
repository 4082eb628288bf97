"""A record of a saved file can grow without a new version of the format."""

from dataclasses import dataclass

from pycqr.common.fields import NUMBER, Written, added, maybe, record
from tests.samples import refused


@dataclass
class Part:
    share: float
    offset: float | None = None


EARLIER = record(Part, share=NUMBER)
LATER = record(Part, share=NUMBER, offset=added(maybe(NUMBER)))


def passed(part, writer, reader):
    return reader.read(Written(writer.write(part)), {})


def test_an_added_field_is_kept():
    assert passed(Part(0.5, 2.0), LATER, LATER) == Part(0.5, 2.0)


def test_a_file_that_does_not_use_it_opens_in_both_releases():
    assert passed(Part(0.5), EARLIER, LATER) == passed(Part(0.5), LATER, EARLIER) == Part(0.5)


def test_a_file_that_uses_it_is_refused_by_name_in_the_earlier_release():
    with refused("'offset'.*Upgrade"):
        passed(Part(0.5, 2.0), LATER, EARLIER)
