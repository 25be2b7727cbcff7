"""`python -m entrofit` is the command line."""

from entrofit.cli import main

if __name__ == "__main__":
    main()
