import { readError } from "../../../protocol/errors.js";
import { Json } from "../../../protocol/json/json.js";
import { unstamp } from "../../../protocol/translation.js";
import { serverRequestOf } from "../../../transports/rpc/translation.js";
import { Fault } from "../../../util/fault.js";
import { MOST_WAITING } from "./bounds.js";
import { Follower } from "./follower.js";

/** A client is asked again when the server refuses its answer, until the server has refused this many in a row. */
const MOST_REFUSALS = 3;

/** Follows a task of the extension, whose polls bring its input requests and its result. */
export class ModernFollower extends Follower {
  /** What withdraws each input request that the client has been sent, by the server's key, while polls list that. */
  readonly #asked = new Map<string, AbortController>();
  #refusals = 0;

  override stop(hasOutcome: boolean): void {
    super.stop(hasOutcome);
    for (const each of this.#asked.values()) each.abort();
  }

  protected advance(task: Json): void {
    const { host } = this;
    const [result, error] = [task.get("result"), task.get("error")];
    if (this.report.status === "failed")
      host.finish(error ? readError(error) : new Fault("upstream_error", this.explain("the task failed")));
    else if (this.report.status !== "completed") this.#relay(new Map(task.get("inputRequests")?.entries));
    else if (result?.isObject) host.finish(unstamp(result, "tools/call"));
    else host.finish(new Fault("upstream_failed", "the server completed the task without a result"));
  }

  #relay(inputs: Map<string, Json>): void {
    if (inputs.size > MOST_WAITING)
      return this.host.finish(new Fault("limit_reached", `the task asks for over ${MOST_WAITING} inputs at once`));
    for (const [key, withdrawn] of this.#asked) {
      if (inputs.has(key)) continue;
      this.#asked.delete(key);
      withdrawn.abort();
    }
    for (const [key, input] of inputs) {
      if (this.#asked.has(key)) continue;
      const withdrawn = new AbortController();
      this.#asked.set(key, withdrawn);
      // The extension has no way to tell a server that its request failed.
      this.#answer(key, input, withdrawn.signal).catch(
        (error: unknown) => withdrawn.signal.aborted || this.host.finish(Fault.from(error)),
      );
    }
  }

  async #answer(key: string, input: Json, withdrawn: AbortSignal): Promise<void> {
    const { client, timeout } = this.host;
    const { method, params } = serverRequestOf(input, client);
    const answer = await client.ask(method, params, withdrawn);
    if (withdrawn.aborted) return;
    this.request("tasks/update", { inputResponses: Json.object({ [key]: answer }) }, timeout, (outcome) => {
      if (outcome instanceof Fault) {
        this.#asked.delete(key);
        if (++this.#refusals === MOST_REFUSALS) this.host.finish(outcome);
      } else this.#refusals = 0;
      this.pollSoon();
    });
  }
}
