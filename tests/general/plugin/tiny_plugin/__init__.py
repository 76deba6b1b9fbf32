from itertools import repeat


def halves(state):
    return {"half": state.observation.mean() > 0.5}


class Newest:
    def __init__(self, archive):
        self._archive = archive

    def update(self, cells):
        pass

    def choose(self, rng):
        return max(self._archive.cells.values(), key=lambda cell: cell.id)


def onward(simulator, settings, rng):
    return repeat(1)
