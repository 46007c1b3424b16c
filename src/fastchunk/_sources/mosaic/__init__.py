"""An array that is made of others: a virtual dataset, joined files, or a list given to `copy`."""
