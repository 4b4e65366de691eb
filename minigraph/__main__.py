"""`python -m minigraph` is the `minigraph` command."""

from minigraph.models.cli import main

raise SystemExit(main())
