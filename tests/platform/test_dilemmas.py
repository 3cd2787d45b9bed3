"""Teams through the commands: training, new partners, cross-play and the study."""

import csv

import pytest

import sonder
import sonder_envs
from sonder.experiments import dilemmas_study
from sonder.human_play.table import Table
from sonder_envs.errors import InputError
from sonder_envs.games.game import load_game
from sonder_policies.actors.reciprocal import ReciprocalActor

pytestmark = pytest.mark.usefixtures("local_ray", "quick_reports")

SETTINGS = "[training]\nrounds = 512\nworlds = 8\nrollout = 32\nhidden = 32\nepisodes = 4\n"


def shortened(name, folder):
    text = load_game(name).text.partition("[training]")[0]
    (folder / f"{name}.toml").write_text(text.replace("rounds = 1000", "rounds = 150") + SETTINGS)
    return str(folder / f"{name}.toml")


@pytest.fixture(scope="module")
def run(tmp_path_factory, local_ray):
    folder = tmp_path_factory.mktemp("team")
    game = shortened("coins", folder)
    options = {"seeds": 2, "baseline": True, "env_runners": 2, "progress": False}
    return sonder.train(game, "reciprocal", out=folder / "run", **options)


def test_a_game_file_trains_every_seat_by_its_own_settings(run):
    assert (run.rounds, run.episodes) == (512, 4)
    assert {"team_return", "equality", "own_share"} < run.metrics.keys()
    assert [*run.inferred_rewards] == ["second"]
    assert "Does defecting pay?" in (run.path / "report.html").read_text()


def test_explain_says_that_a_team_has_no_analogy(run):
    with pytest.raises(InputError, match="no analogy to explain"):
        sonder.explain(run.path)


def test_evaluate_seats_new_partners(run):
    usual, robbed = (
        sonder.evaluate(run.path, 16, others=others) for others in ({}, {"*": "defector"})
    )
    assert robbed.metrics["return/first"]["mean"] < usual.metrics["return/first"]["mean"] - 5
    assert robbed.partners == {"second": "defector"} and [*robbed.considerate] == ["first"]
    assert "'first' says: In " in repr(robbed)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({"third": "defector"}, "unknown agent 'third'"),
        ({"first": "random", "second": "random"}, "none is left to judge"),
        ({"second": "defecter"}, "the policy of 'second'.* scripts are .*defector"),
    ],
)
def test_evaluate_refuses_partners_that_do_not_fit(run, others, message):
    with pytest.raises(InputError, match=message):
        sonder.evaluate(run.path, 1, others=others)


def test_crossplay_agrees_with_evaluate_and_meets_the_next_seed(run):
    table = sonder.crossplay(run.path, run.path / "baseline", partners=["defector"], episodes=8)
    assert table.frame()["Beside"].tolist() == ["reciprocal", "selfish", "defector"]
    ours = table.metrics["reciprocal"]

    def evaluated(seed, partner):
        return sonder.evaluate(run.path, 8, seed=seed, others={"second": partner}).metrics

    # A folder stands for its first seed, which is the one after the last.
    for name, partner in (("defector", "defector"), ("selfish", run.path / "baseline")):
        assert (
            ours[name]["team_return"]["per_seed"][1:]
            == (evaluated(1, partner)["team_return"]["per_seed"])
        )


def test_a_loaded_agent_watches_its_partner_and_says_what_it_thinks(run):
    policy = sonder.load(run.path, agent="second")
    env = sonder_envs.parallel_env(policy.game)
    seen, _ = env.reset(seed=0)
    policy.watch(env.step({name: policy.act(seen[name]) for name in env.agents})[-1])
    assert "first" in policy.opinion


def test_a_reciprocal_agent_reads_the_person_who_plays_beside_it(run, monkeypatch):
    read = []
    monkeypatch.setattr(ReciprocalActor, "read", lambda _, *amounts: read.append(amounts))
    game = sonder.load(run.path).game
    (table := Table(game, 1, run.path)).start(0)
    while table.match.is_running:
        table.move(table.match.engine.scripted_actions(1, "defector")[0])
    rewards = [game.agents[1].rewards[name] for name in table.match.engine.task.named_events]
    assert len(read) == 150
    assert sum(partner[0] @ rewards for _, partner in read) == table.score > 0


def test_the_study_gives_each_row_and_the_scripts(tmp_path, monkeypatch):
    games = {name: shortened(name, tmp_path) for name in ("coins", "tastes")}
    rows = {"coins": dilemmas_study.CROSSED, "tastes": dilemmas_study.ROWS["tastes"]}
    prepare = dilemmas_study.prepare
    monkeypatch.setattr(dilemmas_study, "ROWS", rows)
    monkeypatch.setattr(dilemmas_study, "PARTNERS", ["defector"])
    monkeypatch.setattr(dilemmas_study, "prepare", lambda game, **k: prepare(games[game], **k))
    result = sonder.reproduce("dilemmas", seeds=1, out=tmp_path / "study", cores=1)
    coins = result.summary["games"]["coins"]
    assert coins["cooperator"]["own_share"]["mean"] == 1 > coins["defector"]["own_share"]["mean"]
    assert "scripted cooperators" in result.report.read_text()
    with (result.path / "results.csv").open() as file:
        figures = {(*row[:4],): row[5] for row in csv.reader(file)}
    stored = float(figures["coins", "selfish", "", "team_return"])
    assert stored == pytest.approx(coins["selfish"]["team_return"]["mean"])
