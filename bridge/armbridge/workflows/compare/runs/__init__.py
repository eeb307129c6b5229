"""One run beside others: a folder of them by date, or a run beside a baseline."""
