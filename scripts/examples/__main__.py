"""Runs one of examples/, given its name and then its files."""

import sys

from scripts.examples import face_matching, pipelines, voice_activity

match sys.argv[1:]:
    case ["face-matching", *files]:
        face_matching.main(files)
    case ["voice-activity", *files]:
        voice_activity.main(files)
    case [name, *files] if name in pipelines.EXAMPLES:
        pipelines.main([name, *files])
    case _:
        sys.exit(f"NAME is one of: {', '.join(pipelines.EXAMPLES)}, face-matching, voice-activity")
