from stand_in.cli import main

raise SystemExit(main())
