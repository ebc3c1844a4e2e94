"""Calls with nobody on them.

The scripted `caller` waits for prompts, presses keys and speaks on any line, so the demo, the tests and `ivr replay`
use it too. `ivr simulate` reads `scripts`, and `run` puts that caller and the real call handler on the two ends of a
`memory_line`. The loop runs in `virtual_time`, so nothing waits, and `stubs` replace chance and other systems.
"""
