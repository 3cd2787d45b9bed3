from .errors import InputError as InputError
from .mazes.environments import MazeEnv as MazeEnv
from .mazes.environments import MazeParallelEnv as MazeParallelEnv
