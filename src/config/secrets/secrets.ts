import { setMaxListeners } from "node:events";
import { Fault, messageOf } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import { pick } from "../resolve/environment.js";
import type { Settings } from "../settings.js";
import { runCommand } from "./command.js";
import { formsOfFetched, type HoldsToken } from "./mask.js";

/** A secret could not be fetched. Nobody tries again unasked, since the command may prompt the user. */
export class SecretFault extends Fault {
  constructor(name: string, problem: string) {
    super("upstream_failed", `cannot get the secret ${name}: ${problem}`);
  }
}

/** A variable whose value comes from a command. The value is kept in memory, for every server that needs it. */
export class Secret {
  /**
   * Stands for the value in a resolved entry. So an entry's key and its cached catalog do not depend on the value, and a
   * list runs no command.
   */
  readonly placeholder: string;
  /** Of every value that it has had, since a server that got an earlier one may still run. */
  forms: string[] = [];
  #value: Promise<string> | undefined;

  constructor(
    readonly name: string,
    readonly command: string[],
    private readonly run: () => Promise<string>,
  ) {
    this.placeholder = `secret-${digest([name, command])}`;
  }

  /** Servers that start at the same time share one run of the command. A failure is not kept. */
  value(): Promise<string> {
    if (this.#value) return this.#value;
    const fetched: Promise<string> = this.run().then(
      (value) => {
        this.forms = [...new Set([...this.forms, ...formsOfFetched(value)])];
        return value;
      },
      (error: unknown) => {
        if (this.#value === fetched) this.forget();
        throw new SecretFault(this.name, `its command ${JSON.stringify(this.command[0])} ${messageOf(error)}`);
      },
    );
    return (this.#value = fetched);
  }

  /** Makes the next start run the command again. */
  forget(): void {
    this.#value = undefined;
  }
}

/** The secrets that the settings name. */
export class Secrets {
  readonly #closing = new AbortController();
  readonly byName: ReadonlyMap<string, Secret>;

  constructor(settings: Settings, holdsToken: HoldsToken) {
    const { signal } = this.#closing;
    setMaxListeners(0, signal);
    const run = async (command: string[]) => {
      const env = pick(settings.env, (_, value) => !holdsToken(value));
      const value = await runCommand(command, env, settings, signal);
      if (holdsToken(value)) throw new Error("printed one of the gateway's own tokens, which no server is given");
      return value;
    };
    this.byName = new Map(
      Object.entries(settings.secrets).map(([name, command]) => [name, new Secret(name, command, () => run(command))]),
    );
  }

  /** Kills the commands that still run. */
  close(): void {
    this.#closing.abort();
  }
}
