"""A cheap run that keeps finding cells, so that a lost or repeated batch would change its fingerprint."""

import goexplore

WALK, FRAMES = "CartPole-v1", 3000


def outcome(directory):
    """The fingerprint leaves out the counts, which a batch that was applied twice would raise."""
    return goexplore.inspect(directory)["fingerprint"], goexplore.query(directory, "SELECT * FROM cells ORDER BY id")


def read_until(process, words):
    """What the process has said on standard error, up to a line with these words."""
    said = ""
    while words not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    return said
