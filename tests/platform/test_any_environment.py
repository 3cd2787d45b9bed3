"""Seats, pictures, agents and code as they come."""

import pickle
import shutil
import threading
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

import sonder
import varied
from driving import Given
from sonder.training.resolver import resolve
from sonder.training.summary import values_summary
from sonder_envs import InputError, plugins
from sonder_envs.adapters import copies, random_play
from sonder_envs.errors import RunError
from sonder_policies.collection.collector import Collector
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.convolutions import unpacked
from sonder_policies.memory import memory_needed
from sonder_policies.training import train

SMALL = {"worlds": 8, "rollout": 8, "batch": 32, "hidden": 32, "target_every": 128, "discount": 0.5}
FIRST_ACTION = Given(lambda turn: 0)


@pytest.fixture(autouse=True)
def brief_probing(monkeypatch):
    monkeypatch.setattr(random_play, "MEASURED_STEPS", 30)
    monkeypatch.setattr(random_play, "COMPARED_STEPS", 4)


def configured(*seats, delay=0, **options):
    given = {"learner": "s0", "others": {"*": "random"}, "method": "selfish"} | SMALL | options
    return resolve(partial(varied.Cues, seats, delay), {k: v for k, v in given.items() if v})


def returns(config):
    model = train(config.problem, config.settings)
    return evaluate(model.learner, config.problem, 16).mean((0, 1))[1:].tolist()


def first_returns(problem):
    return Collector(problem, np.arange(3), {0: FIRST_ACTION}).play(6).steps.outcome[-1, :, 1:]


@pytest.mark.parametrize("kind", ["offset", "multi"])
def test_a_learner_acts_in_its_own_space_beside_unlike_seats(kind):
    others = {"s1": lambda seen: seen, "s2": int, "*": "random"}
    config = configured(kind, "continuous", "text", "rgb", "continuous", others=others, rounds=1024)
    assert returns(config)[:3] == [6, 6, 6]
    assert config.problem.task.observation.entries <= 4


def test_unequal_learners_are_padded_and_masked():
    options = {"learner": ["s0", "s1"], "algorithm": "dqn", "rounds": 1024}
    assert returns(configured("plain", "offset", **options)) == [6, 6]


def test_actions_past_127_and_64_agents_are_played():
    problem = configured(*["wide"] * 64, others={"*": lambda cue: [299, 130][cue]}).problem
    rollout = Collector(problem, np.arange(2), {0: Given(lambda turn: 299)}).play(6, moves=True)
    assert (rollout.steps.action == 299).all() and set(rollout.moves.action.ravel()) == {130, 299}
    assert (rollout.steps.outcome[-1, :, 2:] == 6).all()


def test_the_default_method_models_the_like_seats_and_says_so_of_the_rest():
    for seats in (["plain", "offset", "plain"], ["plain", "offset"]):
        config = configured(*seats, method=None, rounds=128)
        said = values_summary(train(config.problem, config.settings))
        assert said["sentences"]["s1"][0].startswith("Cannot tell what it values: the agents'")
        assert list(said["acted_on"]) == ["s2"] * (len(seats) == 3)


@pytest.mark.parametrize(
    ("seats", "options", "message"),
    [
        (["continuous", "plain"], {}, r"'s0' acts in Box\(0.0, 1.0, \(2,\), float32\), and a"),
        (["text", "plain"], {}, r"'s0' observes Text\(1, 5"),
        (["plain", "offset"], {"method": "e-image"}, r"'e-image' .* 's1' has Box\(0.0, 1.0, \(3,"),
        (["plain"] * 65, {}, "1 to 64"),
        (["plain", "grey"], {"learner": ["s0", "s1"]}, "learners that see pictures must share"),
        (["plain", "offset"], {"others": {"s1": lambda _: 0}}, "not an action from -5 to -3"),
        (["plain"] * 2, {"others": {"s1": sonder.batched(lambda _: [0])}}, "for each of the 2"),
        (["plain"] * 2, {"history": -1}, "history"),
    ],
)
def test_what_does_not_fit_is_refused_in_one_line(seats, options, message):
    with pytest.raises(InputError, match=message) as error:
        configured(*seats, **options)
    assert "\n" not in str(error.value)


def test_infer_names_the_agent_that_it_cannot_value():
    with pytest.raises(InputError, match=r"^'s1' observes Box\(0, 255, \(3, 20, 30\).* no events"):
        sonder.infer(partial(varied.Cues, ["plain", "first"]), others={"s1": "random"})


@pytest.mark.parametrize(("learner", "paid"), [("host", [0, 1, 2, 6, 7]), ("guest", [3, 4, 5])])
def test_agents_join_late_move_again_and_leave(learner, paid):
    problem = resolve(varied.Visitors, {"learner": learner, "others": {"*": "random"}}).problem
    collector = Collector(problem, np.arange(1), {problem.task.learner: FIRST_ACTION})
    steps = collector.play(2 * len(paid), moves=True).steps
    assert steps.reward[:, 0].tolist() == 2 * paid
    assert steps.outcome[-1, 0].tolist() == [len(paid), 16 if learner == "host" else 3, 12]


def test_an_environment_without_an_observation_space_is_read_by_what_it_shows():
    class Silent(varied.Cues):
        observation_space = varied.ParallelEnv.observation_space

    options = {"learner": "s0", "others": {"s1": lambda seen: -5 if seen[0] else -3}}
    problem = resolve(partial(Silent, ["plain", "offset"]), options).problem
    assert problem.fields[0].shape == [1] and (first_returns(problem)[:, 1] == 6).all()


def test_a_gymnasium_environment_of_tuples_is_played():
    others = {"agent_1": lambda seen: -5 if seen[0] else -3}
    problem = resolve(varied.InTuples, {"learner": "agent_0", "others": others}).problem
    assert (first_returns(problem)[:, 1] == 6).all()


def test_an_rllib_environment_pays_a_seat_between_its_turns():
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    class Turns(MultiAgentEnv):
        def __init__(self, config):
            super().__init__()
            self.agents = self.possible_agents = [7, 8]
            self.observation_spaces = self.action_spaces = dict.fromkeys([7, 8], spaces.Discrete(2))
            self.moves = config["moves"]

        def reset(self, *, seed=None, options=None):
            self.made = 0
            return {7: 0}, {}

        def step(self, actions):
            assert list(actions) == [7 + self.made % 2]
            self.made += 1
            over = self.made == self.moves
            return {} if over else {7 + self.made % 2: 1}, {7: 1, 8: 10}, {"__all__": over}, {}, {}

    options = {"learner": "7", "others": {"8": "random"}, "env_arguments": {"moves": 5}}
    steps = (
        Collector(resolve(Turns, options).problem, np.arange(1), {0: FIRST_ACTION}).play(3).steps
    )
    assert steps.reward[:, 0].tolist() == [2, 2, 1]
    assert steps.terminated[-1, 0] and steps.outcome[-1, 0].tolist() == [3, 5, 50]


def test_a_cue_of_one_pixel_is_learned_within_the_memory_limit():
    assert returns(configured("rgb", "plain", rounds=640, learning_rate=2e-3))[0] == 6
    default = resolve(
        partial(varied.Cues, ["rgb"] * 2), {"learner": "s0", "others": {"*": "random"}}
    )
    assert memory_needed(default.problem.task, default.settings) < 2**31


@pytest.mark.parametrize(
    ("kind", "axes"), [("first", (1, 2)), ("grey", (0, 1)), ("stacked", (1, 2))]
)
def test_a_learner_gets_its_last_pictures_whole(kind, axes):
    problem, seen = configured(kind, kind, history=2).problem, []
    actor = Given(lambda turn: seen.append((turn.raw[0], turn.observation[0])) or 0)
    steps = Collector(problem, np.arange(2), {0: actor}).play(8).acting.steps
    assert steps.observation.dtype == np.uint8
    (pictures,), _ = unpacked(
        problem.task.acting.observation, torch.tensor(steps.observation[:, 0])
    )
    for row, (_, view) in enumerate(seen):
        for frame, then in enumerate([row, row - (row % 6 > 0)]):
            upright = np.moveaxis(seen[then][0], axes, (0, 1))
            assert (pictures[row, frame].numpy().ravel() == upright.ravel()).all()
        assert (steps.observation[row, 0] == view).all()
    assert (steps.next_observation[:5] == steps.observation[1:6]).all()


@pytest.mark.parametrize("learner", [["s0"], ["s0", "s1"]])
def test_a_history_lets_a_learner_answer_an_earlier_cue(learner):
    options = {"delay": 2, "rounds": 1536, "learner": learner, "algorithm": "dqn"}
    assert returns(configured("plain", "plain", history=3, **options))[len(learner) - 1] == 6
    assert returns(configured("plain", "plain", **options))[0] < 5


def test_a_games_history_is_restored():
    problem = resolve("assistive-1", {"history": 3}).problem
    first, second = (Collector(problem, np.arange(2), {0: FIRST_ACTION}) for _ in range(2))
    before = first.play(3).steps.observation
    second.set_state(first.get_state())
    rollout = second.play(1)
    expected = np.hstack([rollout.steps.observation[0], before[2], before[1]])
    assert (rollout.acting.steps.observation[0] == expected).all()


class Recalling:
    def __init__(self, lock=None):
        self.lock, self.cues = lock, [1] * 9

    def reset(self):
        self.cues = []

    def act(self, observation):
        self.cues.append(int(observation[0]))
        return self.cues[max(0, len(self.cues) - 2)]


def test_an_object_remembers_each_world_apart():
    problem = configured("plain", "plain", delay=1, others={"s1": Recalling()}).problem
    assert (first_returns(problem)[:, 1] == 6).all()
    with pytest.raises(InputError, match="keeps state between calls"):
        configured("plain", "plain", others={"s1": Recalling(threading.Lock())})


def test_a_batched_function_answers_for_all_worlds_at_once():
    shapes = set()

    @sonder.batched
    def answer(seen, action_mask):
        shapes.add((seen.shape, action_mask.shape))
        return -3 - 2 * seen[:, 0].astype(int)

    problem = configured("plain", "offset", others={"s1": answer}).problem
    assert (first_returns(problem)[:, 1] == 6).all()
    assert ((3, 3), (3, 3)) in shapes


@pytest.mark.parametrize("name", ["stable_baselines3:DQN", "sb3_contrib:RecurrentPPO"])
def test_a_stable_baselines_model_plays_as_it_predicts(name, tmp_path):
    home = varied.InTuples()
    home.observation_space, home.action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    policy = "MlpLstmPolicy" if "Recurrent" in name else "MlpPolicy"
    model = plugins.load_object(name)(policy, home, seed=0)
    for weight in model.policy.parameters():
        torch.nn.init.normal_(weight.data)
    model.save(tmp_path / "model.zip")
    for given in (model, tmp_path / "model.zip"):
        given = sonder.greedy(given) if "Recurrent" in name else given
        problem = configured("plain", "plain", others={"s1": given}).problem
        moves = Collector(problem, np.arange(3), {0: FIRST_ACTION}).play(12, moves=True).moves
        assert len(problem.code) == 2 and len(np.unique(moves.action[:, :, 1])) == 2
        for world, row in np.ndindex(3, 12):
            cue = np.float32(moves.observation[row, world, 1, :1] > 0)
            state = None if row % 6 == 0 else state  # noqa: F821
            action, state = model.predict(cue, state, deterministic=True)
            assert moves.action[row, world, 1] == action


def test_lambdas_reach_env_runners_and_are_taken_again(local_ray, quick_reports, tmp_path):
    class Local(varied.ParallelEnv):
        possible_agents = ("a", "b")
        observation_space = action_space = lambda self, agent: spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            self.agents = ["a", "b"]
            return dict.fromkeys("ab", 0), {}

        def step(self, actions):
            self.agents = []
            return {}, actions, {}, {}, {}

    make, policy = lambda: Local(), partial(lambda seen, action: action, action=1)
    options = {"rounds": 64, "episodes": 2, "env_runners": 1, "progress": False, **SMALL}
    run = sonder.train(
        make, "selfish", learner="a", others={"*": policy}, out=tmp_path / "run", **options
    )
    assert sonder.evaluate(run.path, 2).metrics["return/b"]["mean"] == 1
    plugins._held.clear()
    moved = shutil.copytree(run.path, tmp_path / "moved")
    for call in (sonder.evaluate, partial(sonder.resume, rounds=128)):
        with pytest.raises(InputError, match=r"give them again: game=\.\.\., others=\{'b'"):
            call(moved)
    assert sonder.evaluate(moved, 2, game=make, others={"*": policy}).metrics == run.metrics
    assert sonder.resume(moved, rounds=128, others={"b": policy}, progress=False).rounds == 128


def test_a_stored_learner_cannot_be_unlike_itself():
    """Seating such a run as a partner would build its environment, with no trust asked."""
    recipe = configured("plain", "plain").problem.recipe
    with pytest.raises(ValueError, match="only a seat that does not learn"):
        recipe.model_validate(recipe.model_dump() | {"unlike": [0]})


def test_what_cannot_be_sent_to_an_env_runner_is_refused():
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to env runners"):
        configured("plain", "plain", others={"s1": lambda _: int(lock.locked())}, env_runners=1)


def test_a_slow_environment_is_spread_with_the_same_results(monkeypatch):
    monkeypatch.setattr(copies, "usable_cores", lambda: 2)
    seats = {"learner": "s0", "others": {"*": "random"}}
    problem = resolve(lambda: varied.Homes(["plain"] * 2, pause=6e-4), seats).problem

    def play(cores, rounds=10**6):
        with copies.spreading(rounds, cores):
            steps = Collector(problem, 2000 + np.arange(4), {0: FIRST_ACTION}).play(12).steps
        return len(np.unique(steps.outcome[5, :, 2])), pickle.dumps(steps[:-1])

    (one, alone), (two, spread) = play(1), play(None)
    assert (one, two, play(None, rounds=10)[0]) == (1, 2, 1) and alone == spread
    # A worker would not know of this, and so is not used.
    monkeypatch.setattr(varied, "BONUS", 1)
    assert play(None)[0] == 1


def test_a_fault_in_a_worker_is_told_like_any_other(monkeypatch):
    monkeypatch.setattr(copies, "usable_cores", lambda: 2)

    class Breaking(varied.Cues):
        def reset(self, seed=None, options=None):
            assert seed != 2001, "it broke"
            return super().reset(seed)

    seats = {"learner": "s0", "others": {"*": "random"}}
    problem = resolve(lambda: Breaking(["plain"] * 2, pause=6e-4), seats).problem
    message = r"^[\w.:]+: playing it raised AssertionError: it broke"
    with copies.spreading(10**6), pytest.raises(RunError, match=message):
        Collector(problem, 2000 + np.arange(4), {0: FIRST_ACTION})
