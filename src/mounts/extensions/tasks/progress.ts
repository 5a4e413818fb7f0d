import { Json } from "../../../protocol/json/json.js";
import { raiseProgress } from "../../../protocol/translation.js";

/** Makes one rising series of a task's status messages and of the progress that its server sends. */
export class RisingProgress {
  #last = -Infinity;
  /** Added to the server's numbers. Unknown until it has sent one. */
  #shift: number | undefined;
  #total: Json | undefined;

  /** Once the server counts for itself, a status message takes a step that is too small to pass its next number. */
  ofStatus(message: string): Json {
    const step = this.#shift === undefined ? 1 : 1e-6;
    this.#last = this.#last === -Infinity ? 0 : this.#last + step;
    return Json.object({ progress: Json.of(this.#last), total: this.#total, message: Json.of(message) });
  }

  ofServer(params: Json): Json {
    const progress = params.get("progress")?.number ?? 0;
    const shift = (this.#shift ??= progress > this.#last ? 0 : this.#last - progress + 1);
    const raised = raiseProgress(params, shift);
    this.#last = progress + shift;
    this.#total = raised.get("total");
    return raised;
  }
}
