"""The physics engines, one to a file or folder. `table.ENGINES` names them."""
