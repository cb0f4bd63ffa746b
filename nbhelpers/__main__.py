from nbhelpers.cli import main

if __name__ == "__main__":  # a spawned child imports this module too
    raise SystemExit(main())
