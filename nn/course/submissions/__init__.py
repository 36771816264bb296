"""Reading submissions (files, directories and zip archives), answer sheets and rosters."""
