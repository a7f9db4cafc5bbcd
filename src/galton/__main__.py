from galton.cli import main

raise SystemExit(main())
