from .errors import InputError as InputError
from .games.environments import env as env
from .games.environments import parallel_env as parallel_env
from .games.game import load_game as load_game
from .marlgrid_adapter import from_marlgrid as from_marlgrid
from .marlgrid_adapter import import_marlgrid as import_marlgrid
from .mazes.environments import MazeEnv as MazeEnv
from .mazes.environments import MazeParallelEnv as MazeParallelEnv
