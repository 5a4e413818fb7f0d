import { toolError } from "../../protocol/content.js";
import { Json } from "../../protocol/json/json.js";

/** A tool error by which the gateway refuses a call. `outcome` is what the call history records for it. */
export class Refusal extends Json {
  constructor(
    readonly outcome: string,
    message: string,
  ) {
    super(toolError(message).text);
  }
}
