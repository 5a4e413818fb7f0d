// A form for the fixture's `ask` tool to send, and what a client needs to answer it.

export const FORM = {
  method: "elicitation/create",
  params: { message: "Sure?", requestedSchema: { type: "object", properties: {} } },
};
export const YES = { action: "accept", content: {} };
export const capabilities = { elicitation: { form: {}, url: {} } };

/** The params of a call in which the server `s` sends these requests in one round. */
export const asking = (...requests) => ({ name: "s__ask", arguments: { rounds: [requests] } });
