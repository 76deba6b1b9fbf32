"""How far along a course an episode has come."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Self

from robustify.demos.cells import Place
from robustify.demos.prepared import PreparedDemo

# A reward that is out of reach, such as for an enemy that has gone, may be passed by: a place this near counts.
_LONGEST_SKIP = 48  # steps


@dataclass(slots=True)
class Position:
    leg: int
    progress: int
    furthest: int
    owed: float  # the points to the end of the leg
    score: float
    is_adrift: bool = False  # it was moved by a death, so the next place that it finds costs nothing

    @classmethod
    def at(cls, course: PreparedDemo, step: int) -> Self:
        leg = bisect_right(course.legs, step, key=lambda each: each.last)
        progress = course.progress[step]
        return cls(leg, progress, progress, course.legs[leg].points, float(course.rewards[:step].sum()))

    def is_lure(self, course: PreparedDemo, points: float) -> bool:
        """Points that the course does not win here. They may use up something that it needs later."""
        return course.has_landmarks and points != self.owed and self.leg < len(course.legs) - 1

    def follow(self, course: PreparedDemo, place: Place, points: float) -> int:
        """Take note of a step, and return the progress that it made, which may be negative."""
        before, legs = self.progress, course.legs
        self.score += points
        # With landmarks, points of another size are an extra. Without them, points are all there is to go by.
        if points > 0 and (points == self.owed or not course.has_landmarks):
            self.owed -= points
            while self.owed <= 0 and self.progress < legs[-1].end:
                self.progress = legs[self.leg].end
                self.leg = min(self.leg + 1, len(legs) - 1)
                self.owed += legs[self.leg].points
        elif place is not None and (found := self._find(course, place)):
            self.leg, self.progress = found
            self.owed = legs[self.leg].points
            if self.is_adrift:
                before = self.furthest = self.progress
                self.is_adrift = False
        self.furthest = max(self.furthest, self.progress)
        return self.progress - before

    def _find(self, course: PreparedDemo, place: Place) -> tuple[int, int] | None:
        for number in range(self.leg, len(course.legs)):
            leg = course.legs[number]
            progress = leg.places.get(place)
            if progress is not None and (number == self.leg or 0 < progress - self.progress <= _LONGEST_SKIP):
                return number, progress
            if leg.end - self.progress > _LONGEST_SKIP:
                break
        return None
