"""`python -m lightning_rul`."""

from lightning_rul.cli import main

if __name__ == "__main__":
    main()
