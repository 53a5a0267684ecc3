"""The Textual app. Installed as workbench.screens, so its modules import each other relatively."""
