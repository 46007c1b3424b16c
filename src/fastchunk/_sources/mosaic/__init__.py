"""Works out which elements of an array that is made of others lie in which of those."""
