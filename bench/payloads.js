// What the benchmark's server sends, and its client expects.

const named = ["echo", "records", "image", "huge", "progress"];

export const tools = (count) =>
  Array.from({ length: count }, (_, index) => ({
    name: named[index] ?? `tool_${index}`,
    description: `Looks up the records of collection ${index} that match a query, and returns them with their dates.`,
    inputSchema: {
      type: "object",
      properties: {
        message: { type: "string", description: "What to look for" },
        limit: { type: "integer", minimum: 1, description: "How many records to return" },
        order: { type: "string", enum: ["newest", "oldest"] },
      },
    },
  }));

export function records(size) {
  const record = (id) => ({
    id,
    name: `user ${id}`,
    email: `user${id}@example.com`,
    tags: ["a", "b"],
    active: id % 2 === 0,
  });
  return Array.from({ length: Math.ceil(size / JSON.stringify(record(1000)).length) }, (_, id) => record(id));
}

/** JSON in a text block: the slowest text to scan, as every few bytes hold an escaped quote. */
export const recordsResult = (size) => ({ content: [{ type: "text", text: JSON.stringify(records(size)) }] });

export const imageResult = (size) => ({
  content: [
    { type: "image", mimeType: "image/png", data: Buffer.alloc((size / 4) * 3, "not a picture").toString("base64") },
  ],
});
