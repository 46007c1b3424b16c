"""Reduces a part a tile of the result at a time, so that the totals take bounded memory."""
