"""`onboard run`, started as an integrator would start it."""

import subprocess
import sys
import threading
from pathlib import Path

LAST_LINES = 15


class ServiceProcess:
    def __init__(self, config_path: Path) -> None:
        self.folder = config_path.parent
        self.log: list[str] = []
        self.process = subprocess.Popen(
            [sys.executable, "-m", "onboard", "run", "--config", str(config_path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=self.folder,
        )
        self._reader = threading.Thread(target=self._read, name="service log", daemon=True)
        self._reader.start()

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def ready(self) -> bool:
        """Raises if it has ended instead."""
        if not self.running:
            self._reader.join(1.0)
            raise RuntimeError("The service ended:\n" + "\n".join(self.log[-LAST_LINES:]))
        return bool(self.said("ready, with authority"))

    def said(self, text: str) -> list[str]:
        return [line for line in self.log if text in line]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self.log.append(line.rstrip())
