"""Run LLMs on Snapdragon devices over adb: inventory, stage, launch, diagnose."""
