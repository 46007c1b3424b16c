"""`python -m fastchunk` is the `fastchunk` command."""

from fastchunk._cli.command import main

if __name__ == "__main__":
    main()
