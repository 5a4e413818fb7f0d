import { missingCapability } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { isBlank } from "../../protocol/messages.js";
import { Fault } from "../../util/fault.js";
import type { CallRequest } from "../calls/call.js";

/** How a question ends. A call that is `unconfirmed` was not denied by its user, and `why` says what happened instead. */
export type Answer =
  | { is: "allowed"; forSession?: boolean | undefined }
  | { is: "denied" | "unconfirmed"; why: string };

const METHOD = "elicitation/create";

/** Nothing is required, so that a plain accept is a valid answer. */
const FORM = Json.of({
  type: "object",
  properties: {
    session: {
      type: "boolean",
      title: "Allow this tool for the rest of this session",
      description: "Its later calls run without a question, whatever their arguments",
      default: false,
    },
  },
});

/** Whether the client can show a form now. */
export const canAsk = ({ capabilities, isReachable = true }: CallRequest): boolean =>
  isReachable && !missingCapability(capabilities, METHOD, Json.EMPTY);

function readAnswer(result: Json): Answer {
  const action = result.get("action")?.string;
  if (action === "decline") return { is: "denied", why: "the user, or their client, declined it" };
  if (action === "cancel") return { is: "unconfirmed", why: "the question was dismissed without an answer" };
  const content = result.get("content");
  const session = content?.get("session");
  const isWellFormed =
    (isBlank(content) || content?.isObject) && (isBlank(session) || typeof session?.value === "boolean");
  return action === "accept" && isWellFormed
    ? { is: "allowed", forSession: session?.value === true }
    : { is: "unconfirmed", why: "the client's answer to the question was malformed" };
}

/** Asks a client's user. Resolves to nothing if the question did not reach the client, or `signal` withdrew it. */
export function elicit(caller: CallRequest, question: string, signal: AbortSignal): Promise<Answer | undefined> {
  return caller
    .ask(METHOD, Json.object({ message: Json.of(question), requestedSchema: FORM }), signal)
    .then(readAnswer, (error: unknown) =>
      Fault.from(error).code === "cancelled"
        ? undefined
        : { is: "unconfirmed", why: "the client answered the question with an error" },
    );
}
