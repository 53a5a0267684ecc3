"""Run LLMs on Snapdragon devices over adb or SSH: inventory, stage, launch, diagnose."""
