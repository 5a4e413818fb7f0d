import { join } from "node:path";
import { load, store } from "../../state/store.js";
import { checker, listOf, open, text, type Valid } from "../../util/schema.js";

/** What is switched off: a server by its name, or one tool of it by the server's own name for it. */
export const OFF = listOf(open({ server: text, tool: text }, "server"));
export type Off = Valid<typeof OFF>;

const checkFile = checker(open({ off: OFF }, "off"));

export const isOff = (off: Off, server: string, tool?: string): boolean =>
  off.some((each) => each.server === server && each.tool === tool);

/** The switches that hold for every session. */
export class Switches {
  #off: Off;
  readonly #file: string;

  constructor(state: string) {
    this.#file = join(state, "switches.json");
    this.#off = load(this.#file, checkFile)?.off ?? [];
  }

  get off(): Off {
    return this.#off;
  }

  set(off: Off): void {
    store(this.#file, { off });
    this.#off = off;
  }
}
