"""What is known of each call: before it arrives, while it lasts and after it ends.

`calls` keeps the orders that `POST /calls` makes, and stores each call's one result with the `builder` that the call
has filled in. Saving a result also puts a webhook in the store's outbox, in the same transaction, and `webhooks`
delivers what is there. `speaker_assignments` tells a call in progress whose it is, and `status_links` shows it to an
agent. Afterwards `queries` searches the records, `statistics` sums them up, and `recordings` works with the speech that
a site has chosen to keep.
"""
