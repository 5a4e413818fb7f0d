// Tools without a server. Mount them with: {"mcpServers": {"text": {"module": "./tools.mjs"}}}
export default {
  tools: [
    {
      name: "count_words",
      description: "Counts the words of a text",
      inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
      execute: ({ text }) => String(text.split(/\s+/).filter(Boolean).length),
    },
  ],
};
