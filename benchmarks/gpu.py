"""Checks and times all that trains on a GPU, beside its peers, in about five minutes with no Ray.

python benchmarks/gpu.py [--peers PYTHON] [--socialjax CHECKOUT]

PYTHON has JAX, and for CHECKOUT also SocialJax's requirements. Each case has a process of its own,
so one that fails leaves the rest. They compile and check side by side, and are timed in turn.
"""

import argparse
import logging
import multiprocessing
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

import numpy as np
import torch
from dilemmas import Peer

from sonder_envs.games.game import load_game
from sonder_envs.resources import usable_cores
from sonder_policies.agent import Agent
from sonder_policies.collection.on_device import DeviceCollector, collector_for
from sonder_policies.data.device_rollout import device_of
from sonder_policies.emote.model import build_model
from sonder_policies.learners.backends.cuda import trial
from sonder_policies.problem import Problem
from sonder_policies.registry import defaults_for
from sonder_policies.settings import SEAT_ROUNDS, TrainingSettings
from sonder_policies.threads import use_threads
from sonder_policies.values.measuring import measuring

CASES = {
    "DQN": ("assistive-1", {"method": "selfish"}),
    # Its measuring is timed apart, and in full.
    "perspective": ("assistive-1", {"seat_rounds": 0}),
    "PPO": ("clean-up", {"method": "selfish"}),
}
# As many worlds as fill a GPU, with its own 512 rounds to a minibatch.
SOCIALJAX = {"NUM_ENVS": 1024, "NUM_STEPS": 32, "NUM_MINIBATCHES": 64, "TOTAL_TIMESTEPS": 2**17}
LONGEST_WAIT = 300


def problem_of(name):
    return Problem(name=name, text=load_game(name).text)


class Run:
    def __init__(self, case, options, **changes):
        game, settings = CASES[case]
        self.problem = problem_of(game)
        given = {"device": options.device, "seeds": options.seeds} | settings | changes
        self.settings = TrainingSettings(**defaults_for(self.problem) | given)
        self.agent = Agent(build_model(self.problem, self.settings))
        self.collector = collector_for(self.problem, self.agent.learner)

    def step(self):
        """An update's figures come to the host, so it returns only when the GPU is done."""
        rollout = self.collector.collect(self.agent.clock.rounds)
        self.agent.update(rollout)
        return rollout

    def weights(self):
        return {k: v.to("cpu", copy=True) for k, v in self.agent.model.state_dict().items()}

    def check_resume(self):
        self.step()
        weights, agent, worlds = self.weights(), self.agent.get_state(), self.collector.get_state()
        self.step()
        wanted = self.weights()
        self.agent.model.load_state_dict(weights)
        self.agent.set_state(agent)
        self.collector.set_state(worlds)
        self.step()
        torch.testing.assert_close(self.weights(), wanted, rtol=0, atol=0, equal_nan=True)

    def rate(self, seconds, every):
        """Rounds a second over all seeds, up to a multiple of `every` rounds of each."""
        agent, before, began = self.agent, self.agent.clock.rounds, time.perf_counter()
        figures = {}
        while not agent.clock.finished:
            self.step()
            figures = agent.report() if agent.report_is_due else figures
            if time.perf_counter() - began > seconds and agent.clock.due(every):
                break
        rate = (agent.clock.rounds - before) * self.settings.seeds / (time.perf_counter() - began)
        for tag in figures.keys() & {"episodes/win", "episodes/team_return"}:
            mean = np.nanmean(figures[tag])
            logging.info("%s is %.3g in training, after %d rounds", tag, mean, agent.clock.rounds)
        return rate

    def measure(self, device, seeds, rounds):
        """The seconds that measuring the others takes."""
        sizes = {"seeds": seeds, "seat_rounds": rounds}
        beliefs = build_model(
            self.problem, self.settings.model_copy(update=sizes)
        ).inference.beliefs
        began = time.perf_counter()
        list(measuring(beliefs, self.problem, seeds, device))
        logging.info("moves fit a taste in %d of %d seeds", beliefs.figures[..., 0].sum(), seeds)
        return time.perf_counter() - began


def work(case, options, pipe):
    """Says when it is ready, waits for its turn, and sends its rate. A fault sends None."""
    logging.basicConfig(format=f"{case}: %(message)s", level=logging.INFO, stream=sys.stdout)
    logging.getLogger("numba").setLevel(logging.WARNING)
    refusals = []
    trial.logger.addFilter(lambda r: r.levelno < logging.WARNING or not refusals.append(r))
    try:
        use_threads(usable_cores())
        run, measures = Run(case, options), case == "perspective"
        is_fused = isinstance(run.collector, DeviceCollector)
        assert is_fused or options.device != "cuda", (
            "the kernels do not run; is sonder-rl[cuda] there?"
        )
        run.check_resume()
        logging.info("a resumed run has the same bits")
        device = device_of(run.step())
        if measures:
            run.measure(device, min(2, options.seeds), min(4096, options.seat_rounds))
        pipe.send(True)
        pipe.recv()
        settings = run.settings
        rate = run.rate(options.seconds, settings.search_every if measures else 1)
        if measures:
            seconds = run.measure(device, settings.seeds, options.seat_rounds)
            logging.info("%s rounds a second, and %.1f s to measure", f"{rate:,.0f}", seconds)
            seconds += settings.seeds * settings.rounds / rate
            rate = settings.seeds * (settings.rounds + options.seat_rounds) / seconds
        assert not refusals, "some kernels were refused"
        pipe.send(rate)
    except Exception:
        traceback.print_exc()
        pipe.send(None)


def our_rates(options):
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for case in options.cases:
        pipes[case], theirs = context.Pipe()
        processes.append(context.Process(target=work, args=(case, options, theirs), daemon=True))
        processes[-1].start()
        theirs.close()

    def answer(case):
        try:
            return pipes[case].recv() if pipes[case].poll(LONGEST_WAIT) else None
        except EOFError:
            return None

    rates = dict.fromkeys(options.cases)
    for case in [case for case in options.cases if answer(case)]:
        pipes[case].send(True)
        rates[case] = answer(case)
    for process in processes:
        process.kill()
        process.join()
    return rates


def jax_dqn(options):
    sizes = problem_of(CASES["DQN"][0]).task.observation.sizes
    words = map(str, [options.seeds, max(1, round(20 * options.seconds)), *sizes])
    command = [options.peers, Path(__file__).with_name("jax_dqn.py"), *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST_WAIT)
    if done.returncode:
        print(f"JAX's DQN did not run: {done.stderr.strip().splitlines()[-1]}")
        return "JAX's DQN", None
    backend, rate = done.stdout.split()[-2:]
    return f"JAX's DQN on its {backend}, with no game", float(rate)


def socialjax_ppo(options):
    if not options.socialjax:
        return "SocialJax's PPO, without --socialjax", None
    peer = Peer(options.peers, options.socialjax)
    rate = peer("ppo_speed", "clean-up", options.seconds / 2, SOCIALJAX, time.perf_counter)
    return f"SocialJax's PPO on its {peer('backend')}", rate


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", choices=["cuda", "cuda-torch", "cpu"], default="cuda")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=8, help="to time each case for")
    parser.add_argument("--seat-rounds", type=int, default=SEAT_ROUNDS)
    parser.add_argument("--peers", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--socialjax", metavar="CHECKOUT", type=Path)
    options, began = parser.parse_args(), time.perf_counter()
    if options.device != "cpu" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no CUDA GPU here")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    where = "no GPU" if options.device == "cpu" else torch.cuda.get_device_name()
    print(f"{options.seeds} seeds, {where}, {usable_cores()} cores", flush=True)
    rates = our_rates(options)
    peers = {
        "DQN": jax_dqn,
        "perspective": lambda _: ("our DQN", rates.get("DQN")),
        "PPO": socialjax_ppo,
    }
    for case, rate in rates.items():
        print(f"{case}: {f'{rate:,.0f} rounds a second' if rate else 'FAILED'}", flush=True)
        name, theirs = peers[case](options)
        ratio = f"; ours is {rate / theirs:.2f} times that" if rate and theirs else ""
        print(f"  {name}: {f'{theirs:,.0f}' if theirs else 'not timed'}{ratio}", flush=True)
    print(f"{time.perf_counter() - began:.0f} s in all")
    sys.exit(not all(rates.values()))


if __name__ == "__main__":
    main()
