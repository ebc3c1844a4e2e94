"""Turns the key events of a line into the keys that the caller meant."""

from collections import deque

SAME_PRESS_S = 1.5
"""A switch may report a key only when it is let go, long after its tone began."""
HELD_PRESS_S = 10.0
"""A gateway may mute a key's tone only while it reports the key, so that the tone is heard again when it is let go."""
STRAY_S = 4.0
MAX_TYPED = 64


class Keypad:
    def __init__(self) -> None:
        self.typed: deque[str] = deque(maxlen=MAX_TYPED)
        """Keys that no step has taken yet."""
        self._unpaired: deque[tuple[str, float]] = deque(maxlen=MAX_TYPED)
        """Tones that were counted, and that the switch may yet report."""
        self._reported_until_s: dict[str, float] = {}
        """A key's tone before this time belongs to a press that the switch has reported, or is about to."""
        self._stray: tuple[str, float] | None = None

    def is_new(self, key: str, now_s: float, *, in_band: bool) -> bool:
        """False for a further report of one press, and for a terminator after an entry that was already complete."""
        while self._unpaired and now_s - self._unpaired[0][1] > SAME_PRESS_S:
            self._unpaired.popleft()
        if in_band and now_s < self._reported_until_s.get(key, now_s):
            return False
        tone = next((earlier for earlier in self._unpaired if earlier[0] == key), None)
        if in_band:
            self._unpaired.append((key, now_s))
        else:
            self._reported_until_s[key] = now_s + (HELD_PRESS_S if tone else SAME_PRESS_S)
            if tone:
                self._unpaired.remove(tone)
                return False
        stray, self._stray = self._stray, None
        return stray is None or stray[0] != key or now_s > stray[1]

    def forgive(self, terminator: str, now_s: float) -> None:
        """An entry was complete without its terminator. Callers type one anyway; it must not answer what follows."""
        if not self.typed:
            self._stray = terminator, now_s + STRAY_S
        elif self.typed[0] == terminator:
            self.typed.popleft()
