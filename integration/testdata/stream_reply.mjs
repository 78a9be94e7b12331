// Streams a reply with each official SDK, as its README does, and then asks
// for a model that the policy doesn't list.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const messages = [{ role: "user", content: "a private prompt" }];

async function anthropic(model) {
  for await (const event of new Anthropic().messages.stream({ model, max_tokens: 64, messages })) {
    if (event.type === "content_block_delta") console.log("anthropic:", event.delta.text);
  }
}

async function openai(model) {
  for await (const chunk of await new OpenAI().chat.completions.create({ model, messages, stream: true })) {
    for (const choice of chunk.choices) console.log("openai:", choice.delta.content);
  }
}

await anthropic("claude-test");
await openai("gpt-test");
for (const ask of [anthropic, openai]) {
  await ask("unlisted").catch((error) => console.log(ask.name, error.constructor.name, error.message));
}
