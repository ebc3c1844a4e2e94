"""Train the shipped models: `python -m engine.training SPEECH WORK TEACHER [--stages STAGE ...]`."""

import argparse
from pathlib import Path

from engine.models import MODELS
from engine.training.augmented_corpus import Voices
from engine.training.batches import Batches
from engine.training.config import Recipe
from engine.training.corpus import read_corpus, read_noises
from engine.training.gmm import LINES, train_gmm
from engine.training.limsi import train_limsi
from engine.training.phones import read_alignments, train_phones
from engine.training.woo import train_woo

STAGES = ("phones", "gmm", "limsi", "woo", "network")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder with list.csv and noise/")
    parser.add_argument("work", type=Path, help="for decoded audio, alignments and the checkpoint to resume from")
    parser.add_argument("teacher", type=Path, help="the file of the teacher that the model card names")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--models", type=Path, default=MODELS, help="where to write the models")
    arguments = parser.parse_args()
    clips = read_corpus(arguments.speech, arguments.work)
    if "phones" in arguments.stages:
        train_phones(clips, arguments.work, arguments.models)
    alignments = read_alignments(arguments.work)
    if "limsi" in arguments.stages:
        train_limsi(Voices(clips, alignments), arguments.models)
    if "woo" in arguments.stages:
        train_woo(Voices(clips, alignments), arguments.models)
    noises = read_noises(arguments.speech)
    if "gmm" in arguments.stages:
        train_gmm(Batches(LINES, clips, alignments, noises), arguments.models)
    if "network" in arguments.stages:
        # Only this stage needs PyTorch.
        from engine.training.distillation import Lessons
        from engine.training.export import export_network, quantise_network
        from engine.training.network import train_network
        from engine.training.teacher import Teacher, read_layers

        batches = Batches(Recipe(), clips, alignments, noises)
        lessons = Lessons(batches, Teacher(read_layers(arguments.teacher)))
        export_network(train_network(lessons, arguments.work / "network.pt"), batches, arguments.models)
        quantise_network(batches, arguments.models)


main()
