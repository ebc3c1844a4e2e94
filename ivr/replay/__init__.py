"""`ivr replay`: places recorded calls on a schedule, checks their outcomes and reports.

`workload` turns a `scenario` and its list, one of the `recording_directory` of recordings or a `capture` into `cases`,
in which every fault is found before the first call. `run` enrols the speakers through `server_api`, and
`load_generator` then starts the calls as the `schedule` says, once or at each level of a `capacity_search`.
`worker_pool` shares them out. `call_runner` dials each one, has `script_runner` play the caller, and fills in its
`outcome`. `summary` turns those into figures, `comparison` sets them beside an earlier run's, and `report` shows them.
"""
