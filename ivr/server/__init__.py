"""`ivr serve`: a node joins the transports, the plans and the backend, and holds nothing but its calls.

`node` loads the plans, warms the engine, opens the ports and starts the `periodic_tasks`. A transport offers each new
call to the `call_router`, which asks `admission` whether there is room, picks the plan, and owns the call's task until
it ends. `process` runs one node until a signal drains it, and `workers` runs several, each in a process of its own.
"""
