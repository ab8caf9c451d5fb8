openapi: 3.1.0
info:
  title: chatledger
  version: 0.3.0
  license: { name: MIT, identifier: MIT }
  description: |
    The API that `chatledger serve` offers. `http.md`, beside this file, is the guide to it, and `concepts.md` defines
    its terms.

    A later release may add routes, optional parameters, fields of answers and values of enumerations. A client should
    pass over those that it does not know.
servers:
  - url: http://127.0.0.1:7411
security: [{}, { token: [] }]
tags:
  - { name: Storing }
  - { name: Finding }
  - { name: Reading }
  - { name: Following }
  - { name: Editing }
  - { name: Tool calls }
  - { name: Removing }
  - { name: Upkeep }

paths:
  /v1/events:
    post:
      operationId: append
      tags: [Storing]
      summary: Store events of one conversation
      description: |
        The server stores all of the events or none, and answers once they are durable. Sending an event again is safe.
        The body may also hold opencode's own events, as `http.md` explains.
      parameters:
        - name: expect
          in: query
          description: Store them only if the conversation is at this position. With 0, it must be empty.
          schema: { $ref: "#/components/schemas/Count" }
        - name: restore
          in: query
          description: |
            The body is an export, of any conversations, to be stored byte for byte with its masked lines and tombstones.
            It stops at the first refusal, and what came before that stays.
          schema: { type: boolean, default: false }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/Event"
                - { type: array, items: { $ref: "#/components/schemas/Event" } }
      responses:
        "200":
          description: One receipt for each event, in the order of the request.
          content:
            application/json:
              schema:
                type: object
                required: [receipts]
                properties:
                  receipts:
                    type: array
                    items:
                      oneOf:
                        - $ref: "#/components/schemas/Receipt"
                        - description: An event of opencode's that is no part of a conversation, such as a heartbeat.
                          type: object
                          required: [outcome]
                          properties: { outcome: { const: skipped } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations:
    get:
      operationId: list
      tags: [Finding]
      summary: List the conversations, last active first
      parameters:
        - $ref: "#/components/parameters/where"
        - { name: without, in: query, description: The key of a label that they must not have., schema: { type: array, items: { type: string } } }
        - { name: status, in: query, schema: { $ref: "#/components/schemas/Status" } }
        - { name: since, in: query, description: "The earliest `activeAt`: a time in RFC 3339, or a date in UTC.", schema: { type: string } }
        - { name: until, in: query, description: A time or date that `activeAt` must lie before., schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, default: 100 } }
        - { name: cursor, in: query, description: The `next` of the page before., schema: { type: string } }
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [conversations]
                properties:
                  conversations: { type: array, items: { $ref: "#/components/schemas/Listing" } }
                  next: { type: string, description: The cursor of the next page. The last page has none. }
        default: { $ref: "#/components/responses/Error" }

  /v1/search:
    get:
      operationId: search
      tags: [Finding]
      summary: Find the messages that hold all the words
      parameters:
        - { name: q, in: query, required: true, description: The words. Quotes make a phrase., schema: { type: string } }
        - $ref: "#/components/parameters/where"
        - { name: limit, in: query, schema: { type: integer, minimum: 0, default: 20 } }
      responses:
        "200":
          description: The messages, best first.
          content:
            application/json:
              schema:
                type: object
                required: [hits]
                properties: { hits: { type: array, items: { $ref: "#/components/schemas/Hit" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: describe
      tags: [Reading]
      summary: Get a conversation's status, labels, totals and open runs
      parameters: [$ref: "#/components/parameters/at"]
      responses:
        "200":
          description: The description.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content: { application/json: { schema: { $ref: "#/components/schemas/Description" } } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: erase
      tags: [Removing]
      summary: Erase a conversation for good
      description: |
        When the server answers, no file holds the conversation's content. Its ID can never be used again. For an
        ordinary deletion, use `POST /v1/conversations/{id}/delete`.
      parameters:
        - name: withForks
          in: query
          description: Erase its forks too. Without this, a living fork makes the request fail with `has_forks`.
          schema: { type: boolean, default: false }
        - { name: reason, in: query, description: It stays in the log., schema: { type: string } }
        - { name: by, in: query, description: Who does it. It stays in the log., schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Erased" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/transcript:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: transcript
      tags: [Reading]
      summary: Get the messages in one shape for all formats
      parameters:
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/last"
        - $ref: "#/components/parameters/before"
        - name: positions
          in: query
          description: Give each message's `position`. It has no effect with `as=ui`.
          schema: { type: boolean, default: false }
        - { name: as, in: query, description: Give the AI SDK's `UIMessage`s., schema: { enum: [ui] } }
      responses:
        "200":
          description: The messages, oldest first.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content:
            application/json:
              schema:
                type: array
                items:
                  anyOf: [$ref: "#/components/schemas/Message", $ref: "#/components/schemas/UIMessage"]
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/items:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: items
      tags: [Reading]
      summary: Get the messages as they were given
      parameters:
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/last"
        - $ref: "#/components/parameters/before"
      responses:
        "200":
          description: The items, oldest first.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: { items: { type: array, items: { $ref: "#/components/schemas/Item" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/context:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: context
      tags: [Reading]
      summary: Get the history for the next request to a model
      parameters:
        - name: for
          in: query
          required: true
          schema: { enum: [openai, openai-compatible, openai-responses, anthropic, gemini] }
        - $ref: "#/components/parameters/at"
        - name: last
          in: query
          description: Only the system prompt and this many of the last messages, with the question that began them.
          schema: { $ref: "#/components/schemas/Count" }
        - name: maxTokens
          in: query
          description: At most this many tokens, by an estimate. The latest turns that fit are sent, and the last is shortened if it must be.
          schema: { $ref: "#/components/schemas/Count" }
        - name: host
          in: query
          description: With `openai-compatible`, the host whose own rules to meet too.
          schema: { enum: [deepseek, gemini, kimi, mistral, qwen] }
        - name: thinking
          in: query
          description: Use `drop` after a change of model, system prompt or tools.
          schema: { enum: [keep, drop], default: keep }
        - name: explain
          in: query
          description: Add `repairs`, `pending` and `tokens`. No provider accepts those fields.
          schema: { type: boolean, default: false }
      responses:
        "200":
          description: Fields to put into the provider's request.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content: { application/json: { schema: { $ref: "#/components/schemas/Context" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/timeline:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: timeline
      tags: [Reading]
      summary: Get what happened in a conversation's runs
      parameters: [$ref: "#/components/parameters/at"]
      responses:
        "200":
          description: The timeline.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content: { application/json: { schema: { $ref: "#/components/schemas/Timeline" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/explain:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: explain
      tags: [Reading]
      summary: Find the events behind a message
      parameters:
        - { name: message, in: query, required: true, description: Its ID in the transcript., schema: { type: string } }
        - $ref: "#/components/parameters/at"
      responses:
        "200":
          description: The positions of the events.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content:
            application/json:
              schema:
                type: object
                required: [positions]
                properties: { positions: { type: array, items: { $ref: "#/components/schemas/Position" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/events:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: events
      tags: [Following]
      summary: Get the stored events, and then each new one
      parameters:
        - { name: after, in: query, description: Begin after this position., schema: { $ref: "#/components/schemas/Count" } }
        - $ref: "#/components/parameters/at"
        - name: follow
          in: query
          description: With `false`, the stream ends after the events that are stored now.
          schema: { type: boolean, default: true }
        - $ref: "#/components/parameters/ticket"
        - name: Last-Event-ID
          in: header
          description: It takes the place of `after`. A browser's `EventSource` sends it when it reconnects.
          schema: { $ref: "#/components/schemas/Count" }
      responses:
        "200":
          description: |
            Server-sent events, each with a position as its `id` and an `Event` as its `data`. If the log is damaged,
            the stream ends with one of the type `error`, whose `data` is an `Error`.
          content:
            text/event-stream:
              schema: { type: string }
              x-data: { $ref: "#/components/schemas/Event" }
        "204": { description: "The conversation was erased, and the client has had its last event." }
        default: { $ref: "#/components/responses/Error" }

  /v1/changes:
    get:
      operationId: changes
      tags: [Following]
      summary: Get what has happened to all conversations, and then each new change
      parameters:
        - { name: after, in: query, description: Begin after this cursor., schema: { type: string } }
        - name: follow
          in: query
          description: With `false`, the stream ends with the cursor at which it has caught up.
          schema: { type: boolean, default: true }
        - $ref: "#/components/parameters/ticket"
        - name: Last-Event-ID
          in: header
          description: It takes the place of `after`. A browser's `EventSource` sends it when it reconnects.
          schema: { type: string }
      responses:
        "200":
          description: |
            Server-sent events, each with a `Change` as its `data`. A cursor is also its event's `id`. After a failure,
            the stream ends with one of the type `error`, whose `data` is an `Error`.
          content:
            text/event-stream:
              schema: { type: string }
              x-data: { $ref: "#/components/schemas/Change" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/stream:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: stream
      tags: [Following]
      summary: Resume the reply in progress, for the AI SDK's `useChat`
      parameters:
        - $ref: "#/components/parameters/ticket"
      responses:
        "200":
          description: Server-sent events in the AI SDK's UI message stream protocol. The last `data` is `[DONE]`.
          headers: { X-Vercel-AI-UI-Message-Stream: { required: true, schema: { const: v1 } } }
          content:
            text/event-stream:
              schema: { type: string }
              x-data: { type: object, required: [type], additionalProperties: true }
        "204": { description: No reply is in progress. }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/fork:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: fork
      tags: [Editing]
      summary: Start a conversation that shares this one's events
      description: The same request again gets the same answer. Without `at`, that holds until the parent grows.
      parameters:
        - name: to
          in: query
          required: true
          description: The new conversation.
          schema: { $ref: "#/components/schemas/ConversationId" }
        - name: at
          in: query
          description: Share the events up to this position. The default is all of them.
          schema: { $ref: "#/components/schemas/Count" }
      responses:
        "200":
          description: The new conversation.
          content:
            application/json:
              schema:
                type: object
                required: [conversationId, position, head]
                properties:
                  conversationId: { $ref: "#/components/schemas/ConversationId" }
                  position: { $ref: "#/components/schemas/Position" }
                  head: { $ref: "#/components/schemas/Hash" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/add:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: add
      tags: [Editing]
      summary: Store a message, or the reply in a provider's whole response
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [format, message]
              properties:
                format: { $ref: "#/components/schemas/Format" }
                message: { type: object }
                model: { type: string, description: In the place of the response's. }
                usage: { type: object, description: In the place of the response's. }
                cost: { type: number, minimum: 0 }
                at: { $ref: "#/components/schemas/Position", description: "What the model saw. The reply is refused if its question has gone since." }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/cancel:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: cancel
      tags: [Editing]
      summary: Ask the open runs to stop
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                by: { type: string, description: Who asks. }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200":
          description: The runs that had not been asked before.
          content:
            application/json:
              schema:
                type: object
                required: [asked]
                properties: { asked: { type: array, items: { $ref: "#/components/schemas/Uuid" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/pop:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: pop
      tags: [Editing]
      summary: Hide the last item
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: { eventId: { $ref: "#/components/schemas/EventId" } }
      responses:
        "200":
          description: The item that is now hidden, or `null` if none was left.
          content:
            application/json:
              schema:
                type: object
                required: [item]
                properties: { item: { oneOf: [$ref: "#/components/schemas/Item", type: "null"] } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/rewind:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: rewind
      tags: [Editing]
      summary: Hide a message and all that follow it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [before]
              properties:
                before: { type: string, description: The transcript's ID of the first message to hide. }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/hide:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: hide
      tags: [Editing]
      summary: Hide one message, and keep those that follow it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [messageId]
              properties:
                messageId: { type: string, description: Its ID in the transcript. }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/replace:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: replace
      tags: [Editing]
      summary: Put a message in the place of an earlier one of the same role
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [messageId, format, message]
              properties:
                messageId: { type: string, description: The transcript's ID of the earlier message. }
                format: { $ref: "#/components/schemas/Format" }
                message: { type: object }
                native: { $ref: "#/components/schemas/Native" }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/summarize:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: summarize
      tags: [Editing]
      summary: Record a summary, which the context then gives in the place of the earlier messages
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [summary]
              properties:
                summary: { type: string }
                keep: { $ref: "#/components/schemas/Count", description: How many of the last messages stay. }
                at: { $ref: "#/components/schemas/Count", description: The position that was summarized. Later messages stay. }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/state:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: state
      tags: [Reading]
      summary: Get the values that an application keeps with a conversation
      parameters:
        - { name: key, in: query, description: Only this key. It cannot stand beside `prefix`., schema: { type: string } }
        - { name: prefix, in: query, description: Only the keys that begin with this., schema: { type: string } }
        - { name: before, in: query, description: Only the keys that sort before this., schema: { type: string } }
        - $ref: "#/components/parameters/last"
        - $ref: "#/components/parameters/at"
      responses:
        "200":
          description: The entries, in the order of their keys.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties: { entries: { type: array, items: { $ref: "#/components/schemas/StateEntry" } } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: setState
      tags: [Storing]
      summary: Set and remove such values, in one event
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                set: { type: object, description: Any JSON by key. }
                remove: { $ref: "#/components/schemas/Strings" }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/calls:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: calls
      tags: [Tool calls]
      summary: List the open calls, which await a decision or a result
      parameters:
        - $ref: "#/components/parameters/at"
        - { name: runnable, in: query, description: Only those whose tools may be started now., schema: { type: boolean } }
      responses:
        "200":
          description: The calls, oldest first.
          headers: { Chatledger-Position: { $ref: "#/components/headers/Position" } }
          content:
            application/json:
              schema:
                type: object
                required: [calls]
                properties: { calls: { type: array, items: { $ref: "#/components/schemas/OpenCall" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/request-approval:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: requestApproval
      tags: [Tool calls]
      summary: Note that somebody must decide whether a call may run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [callId]
              properties:
                callId: { type: string }
                position: { $ref: "#/components/schemas/Position", description: It tells the call from others with its ID. }
                occurrence: { $ref: "#/components/schemas/Occurrence" }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/approve:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: approve
      tags: [Tool calls]
      summary: Allow a call to run
      requestBody: { $ref: "#/components/requestBodies/Verdict" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/deny:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: deny
      tags: [Tool calls]
      summary: Forbid a call to run, which ends it
      requestBody: { $ref: "#/components/requestBodies/Verdict" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/answer:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: answer
      tags: [Tool calls]
      summary: Record a call's result, also after its run has ended
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [callId, output]
              properties:
                callId: { type: string }
                position: { $ref: "#/components/schemas/Position", description: It tells the call from others with its ID. }
                occurrence: { $ref: "#/components/schemas/Occurrence" }
                output: { description: Any JSON. }
                isError: { type: boolean, default: false, description: The tool failed. }
                preliminary: { type: boolean, default: false, description: Another result will follow. Not for an error. }
                eventId: { $ref: "#/components/schemas/EventId" }
      responses:
        "200": { $ref: "#/components/responses/Receipt" }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/delete:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: delete
      tags: [Removing]
      summary: Delete a conversation
      description: It leaves every view at once, and the files within ten minutes. Its forks live on, and its ID can be used again.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                by: { type: string, description: Who does it. It stays in the log. }
      responses:
        "200": { $ref: "#/components/responses/Deleted" }
        default: { $ref: "#/components/responses/Error" }

  /v1/tickets:
    post:
      operationId: ticket
      tags: [Following]
      summary: Get a ticket, with which an `EventSource` opens a stream
      description: It is good for nothing else, and has the scope of the token that asks for it. The server's token must have 32 characters or more.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                conversationId: { $ref: "#/components/schemas/ConversationId", description: Whose streams it opens. Without one it opens `/v1/changes`. }
      responses:
        "200":
          description: The ticket.
          content:
            application/json:
              schema:
                type: object
                required: [ticket, expiresIn]
                properties:
                  ticket: { type: string }
                  expiresIn: { $ref: "#/components/schemas/Count", description: For how many seconds it opens a stream. }
        default: { $ref: "#/components/responses/Error" }

  /v1/export:
    get:
      operationId: export
      tags: [Upkeep]
      summary: Export the store or the token's scope, or some conversations of it
      parameters:
        - { name: ids, in: query, description: Only these conversations., schema: { $ref: "#/components/schemas/ConversationIds" } }
        - $ref: "#/components/parameters/where"
      responses:
        "200":
          description: An event on each line. If reading fails midway, the connection is broken off.
          content: { application/jsonl: { schema: { $ref: "#/components/schemas/Event" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/erase:
    post:
      operationId: eraseMany
      tags: [Removing]
      summary: Erase several conversations, or all of the token's scope, for good
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: It needs exactly one of `ids`, `where` and `all`.
              additionalProperties: false
              properties:
                ids: { $ref: "#/components/schemas/ConversationIds" }
                where: { $ref: "#/components/schemas/Labels", description: The conversations with all these labels. }
                all: { type: boolean, default: false, description: "All of the scope, deleted conversations included." }
                withForks: { type: boolean, default: false, description: Erase their forks too. }
                reason: { type: string, description: It stays in the log. }
                by: { type: string, description: Who does it. It stays in the log. }
      responses:
        "200": { $ref: "#/components/responses/Erased" }
        default: { $ref: "#/components/responses/Error" }

  /v1/expire:
    post:
      operationId: expire
      tags: [Removing]
      summary: Delete the conversations that were last active long ago
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [olderThanMs]
              properties:
                olderThanMs: { $ref: "#/components/schemas/Count", description: "How long ago, in milliseconds." }
                where: { $ref: "#/components/schemas/Labels", description: Only conversations with all these labels. }
                dryRun: { type: boolean, default: false, description: "Name them, and change nothing." }
      responses:
        "200": { $ref: "#/components/responses/Deleted" }
        default: { $ref: "#/components/responses/Error" }

  /v1/redact:
    post:
      operationId: redact
      tags: [Removing]
      summary: Mask secrets in every file of the store
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [secrets]
              properties:
                secrets: { $ref: "#/components/schemas/Strings" }
                ids: { $ref: "#/components/schemas/ConversationIds", description: Only in these and their forks. None means all. }
                reason: { type: string, description: It stays in the log. }
                by: { type: string, description: Who does it. It stays in the log. }
                dryRun: { type: boolean, default: false, description: "Report, and change nothing." }
      responses:
        "200":
          description: Where the secrets were.
          content:
            application/json:
              schema:
                type: object
                required: [conversations, events, unsaltedEvents, guessableDeltas]
                properties:
                  conversations: { $ref: "#/components/schemas/ConversationIds" }
                  events: { $ref: "#/components/schemas/Count" }
                  unsaltedEvents:
                    $ref: "#/components/schemas/Count"
                    description: Masked events that an earlier release stored with no salt. See `deleting.md`.
                  guessableDeltas:
                    $ref: "#/components/schemas/Count"
                    description: How many of those are pieces of streamed text.
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/recover:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: recover
      tags: [Upkeep]
      summary: End the runs that a crash left open, as failed
      responses:
        "200":
          description: The runs that were open.
          content:
            application/json:
              schema:
                type: object
                required: [closed]
                properties:
                  closed:
                    type: array
                    items:
                      type: object
                      required: [conversationId, runId]
                      properties:
                        conversationId: { $ref: "#/components/schemas/ConversationId" }
                        runId: { $ref: "#/components/schemas/Uuid" }
        default: { $ref: "#/components/responses/Error" }

  /v1/verify:
    get:
      operationId: verify
      tags: [Upkeep]
      summary: Check the checksums, hash chains and rules of the whole log
      parameters:
        - name: views
          in: query
          description: Also check that the stored views equal a replay of the log.
          schema: { type: boolean, default: false }
      responses:
        "200":
          description: The report. The status is 200 even if the audit failed, so look at `ok`.
          content: { application/json: { schema: { $ref: "#/components/schemas/AuditReport" } } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: verifyAgainst
      tags: [Upkeep]
      summary: Check the whole log, and hold it against anchors
      description: It changes nothing, so a read-only server takes it too.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                anchors: { type: array, items: { $ref: "#/components/schemas/Anchor" } }
                allowRemovals:
                  type: boolean
                  description: List anchored events that were erased, deleted or redacted in `notes`, and do not fail.
                views: { type: boolean, description: Also check that the stored views equal a replay of the log. }
                strict:
                  type: boolean
                  description: Also check the views, and fail if a later edit hides or replaces an anchored message.
      responses:
        "200":
          description: The report. The status is 200 even if the audit failed, so look at `ok`.
          content: { application/json: { schema: { $ref: "#/components/schemas/AuditReport" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/conversations/{id}/prove:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: prove
      tags: [Upkeep]
      summary: Get a proof of some messages, which shows nothing else of the conversation
      parameters:
        - name: message
          in: query
          required: true
          description: Its ID in the transcript. Repeat it for several.
          schema: { type: array, items: { type: string } }
        - $ref: "#/components/parameters/at"
      responses:
        "200":
          description: The proof, for an anchor at the position that it names.
          content: { application/json: { schema: { $ref: "#/components/schemas/Proof" } } }
        default: { $ref: "#/components/responses/Error" }

  /v1/verify-proof:
    post:
      operationId: verifyProof
      tags: [Upkeep]
      summary: Check a proof against anchors
      description: It reads nothing of the store. A proof that does not hold gets the error `proof_invalid`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [proof, anchors]
              properties:
                proof: { $ref: "#/components/schemas/Proof" }
                anchors: { type: array, items: { $ref: "#/components/schemas/Anchor" } }
      responses:
        "200":
          description: The events that it proves.
          content:
            application/json:
              schema:
                type: object
                required: [records]
                properties:
                  records:
                    type: array
                    items:
                      type: object
                      required: [position, event]
                      properties:
                        position: { $ref: "#/components/schemas/Position" }
                        event: { $ref: "#/components/schemas/Event" }
        default: { $ref: "#/components/responses/Error" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "The server's token, or a JWT for a scope that is signed with it: see `scopes.md`." }

  parameters:
    ticket: { name: ticket, in: query, description: "From `/v1/tickets`, in the place of a token.", schema: { type: string } }
    id: { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/ConversationId" } }
    at:
      name: at
      in: query
      description: Read the conversation as it was at this position.
      schema: { $ref: "#/components/schemas/Count" }
    last: { name: last, in: query, description: Only this many of the last., schema: { $ref: "#/components/schemas/Count" } }
    before:
      name: before
      in: query
      description: Only what was created before this position. To page back, pass the first position of a page.
      schema: { $ref: "#/components/schemas/Count" }
    where:
      name: where
      in: query
      description: Only conversations with this label, given as `KEY=VALUE`. If it is repeated, all must match.
      schema: { type: array, items: { type: string, pattern: "=" } }

  headers:
    Position:
      description: The position that the answer was read at. Pass it to `events` as `after` to get what follows.
      required: true
      schema: { $ref: "#/components/schemas/Count" }

  requestBodies:
    Verdict:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [callId]
            properties:
              callId: { type: string }
              position: { $ref: "#/components/schemas/Position", description: It tells the call from others with its ID. }
              occurrence: { $ref: "#/components/schemas/Occurrence" }
              reason: { type: string }
              by: { type: string, description: Who decided. }
              eventId: { $ref: "#/components/schemas/EventId" }

  responses:
    Receipt:
      description: The event that records it is durable.
      content: { application/json: { schema: { $ref: "#/components/schemas/Receipt" } } }
    Deleted:
      description: The conversations that were deleted. One that had no events is not among them.
      content:
        application/json:
          schema:
            type: object
            required: [deleted]
            properties: { deleted: { $ref: "#/components/schemas/ConversationIds" } }
    Erased:
      description: The conversations that this request erased.
      content:
        application/json:
          schema:
            type: object
            required: [erased]
            properties: { erased: { $ref: "#/components/schemas/ConversationIds" } }
    Error:
      description: The request failed. `http.md` lists the codes by status, and says which are worth a retry.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }

  schemas:
    # Values

    Count: { type: integer, minimum: 0 }
    Strings: { type: array, items: { type: string } }
    Position: { type: integer, minimum: 1, description: An event's place in its conversation. }
    ConversationId:
      type: string
      minLength: 1
      description: Up to 1,024 bytes of Unicode with no control character. It cannot be `.` or `..`.
    ConversationIds: { type: array, items: { $ref: "#/components/schemas/ConversationId" } }
    Name: { type: string, pattern: "^[!-~]{1,255}$" }
    EventId:
      $ref: "#/components/schemas/Name"
      description: An ID of your choice, unique in the conversation. It makes the request safe to send again.
    Uuid: { type: string, pattern: "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$" }
    Hash: { type: string, pattern: "^[0-9a-f]{64}$", description: A SHA-256 digest. }
    Timestamp: { type: string, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$', examples: ["2026-03-01T09:30:00.000Z"] }
    Labels: { type: object, additionalProperties: { type: string } }
    Format: { enum: [openai, openai-compatible, openai-responses, anthropic, gemini, ai-sdk] }
    Status:
      description: What the latest start, pause or end of any run left the conversation in.
      enum: [idle, running, awaiting-intervention, cancellation-requested, completed, failed, denied, cancelled]
    Tokens:
      type: object
      description: No token is in two of the five counts.
      required: [input, output, reasoning, cache]
      properties:
        input: { type: number }
        output: { type: number }
        reasoning: { type: number }
        cache: { type: object, required: [read, write], properties: { read: { type: number }, write: { type: number } } }
    Native:
      type: object
      description: A framework's own form of a message, which only `items` gives back.
      required: [format, value]
      properties: { format: { type: string }, value: {} }

    # Events. `events.md` has their rules.

    Change:
      oneOf:
        - description: Store the event under its conversation and position. It may have come before.
          type: object
          required: [type, conversationId, position, event]
          properties:
            type: { const: record }
            conversationId: { $ref: "#/components/schemas/ConversationId" }
            position: { $ref: "#/components/schemas/Count" }
            event: { $ref: "#/components/schemas/Event" }
        - description: Drop all that you have of the conversation. What remains of it follows as records.
          type: object
          required: [type, conversationId, reason]
          properties:
            type: { const: reset }
            conversationId: { $ref: "#/components/schemas/ConversationId" }
            reason: { enum: [deleted, erased, redacted, restored] }
        - description: Save the cursor together with what you have done.
          type: object
          required: [type, cursor]
          properties:
            type: { const: cursor }
            cursor: { type: string, maxLength: 256 }

    Event:
      type: object
      required: [kind, conversationId, event]
      properties:
        kind: { type: string }
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        event: { type: object }
        salt: { type: string, description: "Random bits that the store adds, so that the line's hash confirms no guess." }
        redacted:
          $ref: "#/components/schemas/Hash"
          readOnly: true
          description: If a secret in the event was masked, the digest of the original.
      oneOf:
        - properties: { kind: { const: message }, event: { $ref: "#/components/schemas/MessageEvent" } }
        - properties: { kind: { const: meta }, event: { $ref: "#/components/schemas/MetaEvent" } }
        - properties: { kind: { const: state }, event: { $ref: "#/components/schemas/StateEvent" } }
        - properties: { kind: { const: call }, event: { $ref: "#/components/schemas/CallEvent" } }
        - properties: { kind: { const: hide }, event: { $ref: "#/components/schemas/HideEvent" } }
        - properties: { kind: { const: rewind }, event: { $ref: "#/components/schemas/RewindEvent" } }
        - properties: { kind: { const: pop }, event: { $ref: "#/components/schemas/PopEvent" } }
        - properties: { kind: { const: compaction }, event: { $ref: "#/components/schemas/CompactionEvent" } }
        - properties: { kind: { const: custom }, event: { $ref: "#/components/schemas/CustomEvent" } }
        - properties: { kind: { const: agent-run }, event: { $ref: "#/components/schemas/AgentRunEvent" } }
        - properties: { kind: { const: content }, event: { $ref: "#/components/schemas/ContentEvent" } }
        - properties: { kind: { const: tool-execution }, event: { $ref: "#/components/schemas/ToolExecutionEvent" } }
        - properties: { kind: { const: session }, event: { $ref: "#/components/schemas/SessionEvent" } }
        - properties: { kind: { enum: [fork, erased, deleted, redacted] }, event: { $ref: "#/components/schemas/StoreEvent" } }
    OccurredAt: { type: string, description: "An RFC 3339 time, with its offset." }
    MessageEvent:
      type: object
      description: One whole message in a provider's format.
      required: [eventId, format, message]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        format: { $ref: "#/components/schemas/Format" }
        message: { type: object }
        runId: { $ref: "#/components/schemas/Uuid" }
        messageId: { $ref: "#/components/schemas/Name", description: "With `runId`, the streamed message that it completes." }
        replaces: { type: string, description: The transcript's ID of a message whose place it takes. }
        model: { type: string }
        usage: { type: object, description: The provider's own count of tokens. }
        cost: { type: number, minimum: 0 }
        finish: { type: string, description: Why the model stopped. }
        callIds: { type: array, items: { type: string }, description: The IDs that the store made up for its calls. }
        native: { $ref: "#/components/schemas/Native" }
    MetaEvent:
      type: object
      description: Sets labels. `null` removes one.
      required: [eventId, set]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        set: { type: object, additionalProperties: { type: [string, "null"] } }
    StateEvent:
      type: object
      description: Changes the state. It needs `set` or `remove`.
      required: [eventId]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        set: { type: object }
        remove: { $ref: "#/components/schemas/Strings" }
    CallEvent:
      type: object
      description: A decision on an open call, or its result. The last three types need `output`.
      required: [eventId, callId, type]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        callId: { type: string }
        position: { $ref: "#/components/schemas/Position", description: It tells the call from others with its ID. }
        occurrence: { $ref: "#/components/schemas/Occurrence" }
        type: { enum: [approval-requested, approved, denied, preliminary, result, error] }
        reason: { type: string }
        by: { type: string }
        output: {}
    RewindEvent:
      type: object
      description: Hides the message with the ID `before`, and all that follow it.
      required: [eventId, before]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        before: { type: string }
    HideEvent:
      type: object
      description: Hides the message with that ID, and no other.
      required: [eventId, messageId]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        messageId: { type: string }
    PopEvent:
      type: object
      description: Hides the items from a position on.
      required: [eventId, from]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        from: { $ref: "#/components/schemas/Position" }
    CompactionEvent:
      type: object
      description: A summary that stands for the earlier messages, except those from `keepFrom` on.
      required: [eventId, summary]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        summary: { type: string }
        keepFrom: { $ref: "#/components/schemas/Position" }
    CustomEvent:
      type: object
      description: Facts of your own. Types that start with `chatledger.` are reserved.
      required: [eventId, type, data]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        type: { type: string }
        data: {}
    StoreEvent:
      type: object
      description: What the store itself writes when it forks, erases, deletes or redacts.
      required: [eventId]
      properties:
        eventId: { $ref: "#/components/schemas/EventId" }
        occurredAt: { $ref: "#/components/schemas/OccurredAt" }
        parent: { $ref: "#/components/schemas/ConversationId" }
        position: { $ref: "#/components/schemas/Count" }
        head: { $ref: "#/components/schemas/Hash" }
        reason: { type: string }
        by: { type: string }
        lines: { type: array, items: { type: object, required: [position, sha256, masks] } }
    AgentRunEvent:
      type: object
      description: One step in the life of a run.
      required: [eventId, occurredAt, kind, sequence, identity, facts]
      properties:
        eventId: { $ref: "#/components/schemas/Uuid" }
        occurredAt: { $ref: "#/components/schemas/Timestamp" }
        kind:
          enum:
            [agent.run.started, agent.run.progress, agent.run.intervention.requested, agent.run.intervention.received,
             agent.run.cancellation.requested, agent.run.cancellation.acknowledged, agent.run.completed,
             agent.run.failed, agent.run.denied, agent.run.cancelled]
        sequence: { $ref: "#/components/schemas/Count", description: It must be above the run's last. }
        identity:
          type: object
          required: [runId]
          properties:
            runId: { $ref: "#/components/schemas/Uuid" }
            parentRunId: { $ref: "#/components/schemas/Uuid" }
            causalRunId: { $ref: "#/components/schemas/Uuid" }
        facts:
          type: object
          description: They depend on `kind`, and `events.md` lists them.
          examples: [{ agentId: support, agentVersion: 1.0.0 }, { status: completed }]
    ContentEvent:
      type: object
      description: One piece of a streamed message.
      required: [eventId, occurredAt, kind, sequence, runId, facts, redaction]
      properties:
        eventId: { $ref: "#/components/schemas/Uuid" }
        occurredAt: { $ref: "#/components/schemas/Timestamp" }
        kind:
          enum:
            [interaction.message.started, interaction.message.text.delta, interaction.message.reasoning.delta,
             interaction.message.tool.call, interaction.message.tool.result, interaction.message.completed,
             interaction.message.failed]
        sequence: { $ref: "#/components/schemas/Count", description: It must be above the message's last. }
        runId: { $ref: "#/components/schemas/Uuid" }
        facts:
          type: object
          required: [messageId]
          properties:
            messageId: { $ref: "#/components/schemas/Name" }
            text: { type: string, minLength: 1, description: Of a delta. }
            toolCallId: { type: string, description: Of a call or a result. }
            toolName: { type: string, description: Of a call or a result. }
            projectedInput: { description: Of a call. }
            projectedResult: { description: Of a result. }
            isError: { type: boolean, description: Of a result. }
            reasonCode: { type: string, description: Of a failure. }
        redaction: { $ref: "#/components/schemas/Redaction" }
    ToolExecutionEvent:
      type: object
      description: A change to the receipt of a tool's effect. `events.md` lists its facts and its optional fields.
      additionalProperties: true
      required: [eventId, occurredAt, kind, sequence, runId, toolCallId, facts, redaction]
      properties:
        eventId: { $ref: "#/components/schemas/Uuid" }
        occurredAt: { $ref: "#/components/schemas/Timestamp" }
        kind: { type: string, pattern: '^tool\.' }
        sequence: { $ref: "#/components/schemas/Count", description: It must be above the call's last. }
        runId: { $ref: "#/components/schemas/Uuid" }
        toolCallId: { $ref: "#/components/schemas/Uuid" }
        facts: { type: object, required: [receiptId, receiptRevision, receiptState, effectDisposition, actionDigest] }
        redaction: { $ref: "#/components/schemas/Redaction" }
    Redaction:
      type: object
      description: What the producer has removed from the event. Any kind but `not-required` needs `categories`.
      required: [kind]
      properties:
        kind: { enum: [not-required, redacted, evidence-only] }
        categories: { type: array, items: { enum: [arguments, credentials, native-payload, personal-data, result] } }
    SessionEvent:
      type: object
      description: One of opencode's events, as opencode defines it.
      additionalProperties: true
      required: [id, type, data]
      properties: { id: { type: string }, type: { type: string, pattern: '^session\.next\.' }, data: { type: object } }

    # The transcript. `transcript.md` explains it.

    Message:
      type: object
      required: [id, type]
      properties:
        id: { type: string }
        type: { type: string }
        position: { $ref: "#/components/schemas/Position" }
        time: { $ref: "#/components/schemas/Times" }
        metadata: { type: object }
        redacted: { const: true, description: A secret was masked in it. }
      oneOf:
        - required: [text]
          properties:
            type: { const: user }
            text: { type: string }
            files: { type: array, items: { $ref: "#/components/schemas/File" } }
            agents: { type: array, items: { type: object, required: [name] } }
        - required: [content]
          properties:
            type: { const: assistant }
            content:
              type: array
              items:
                oneOf:
                  - $ref: "#/components/schemas/Passage"
                  - $ref: "#/components/schemas/ToolUse"
                  - $ref: "#/components/schemas/File"
            agent: { type: string }
            model: { $ref: "#/components/schemas/Model" }
            finish: { type: string, description: Why the model stopped. }
            tokens: { $ref: "#/components/schemas/Tokens" }
            cost: { type: number }
            snapshot: { type: object }
            error: { $ref: "#/components/schemas/Failure" }
        - required: [text]
          properties: { type: { const: system }, text: { type: string } }
        - required: [sessionID, text]
          properties: { type: { const: synthetic }, sessionID: { type: string }, text: { type: string } }
        - required: [callID, command, output]
          properties: { type: { const: shell }, callID: { type: string }, command: { type: string }, output: { type: string } }
        - required: [reason, summary, recent]
          properties:
            type: { const: compaction }
            reason: { enum: [auto, manual] }
            summary: { type: string }
            recent: { type: string }
            streaming: { const: true }
        - required: [agent]
          properties: { type: { const: agent-switched }, agent: { type: string } }
        - required: [model]
          properties: { type: { const: model-switched }, model: { $ref: "#/components/schemas/Model" } }
    Passage:
      type: object
      required: [type, text]
      properties:
        type: { enum: [text, reasoning, compaction, steering] }
        id: { type: string }
        text: { type: string }
        providerMetadata: { type: object }
        time: { $ref: "#/components/schemas/Times" }
    ToolUse:
      type: object
      required: [type, id, name, state]
      properties:
        type: { const: tool }
        id: { type: string }
        name: { type: string }
        state:
          type: object
          required: [status, input]
          properties:
            status: { enum: [pending, running, completed, error] }
            input: {}
            content: { type: array, items: { oneOf: [$ref: "#/components/schemas/Passage", $ref: "#/components/schemas/File"] } }
            structured: { type: object }
            result: {}
            outputPaths: { $ref: "#/components/schemas/Strings" }
            error: { $ref: "#/components/schemas/Failure" }
        approval: { $ref: "#/components/schemas/Approval" }
        provider:
          type: object
          required: [executed]
          properties: { executed: { type: boolean }, metadata: { type: object }, resultMetadata: { type: object } }
        time: { $ref: "#/components/schemas/Times" }
    File:
      type: object
      required: [uri, mime]
      properties:
        type: { const: file }
        uri: { type: string }
        mime: { type: string }
        name: { type: string }
        description: { type: string }
        source: { type: object }
    Approval:
      type: object
      required: [status]
      properties: { status: { enum: [requested, approved, denied] }, reason: { type: string }, by: { type: string } }
    Model:
      type: object
      required: [id]
      properties: { id: { type: string }, providerID: { type: string }, variant: { type: string } }
    Times:
      type: object
      description: Unix milliseconds.
      properties: { created: { type: number }, ran: { type: number }, completed: { type: number } }
    Failure:
      type: object
      required: [type, message]
      properties: { type: { const: unknown }, message: { type: string } }
    UIMessage:
      type: object
      description: A message as the AI SDK defines it.
      additionalProperties: true
      required: [id, role, parts]
      properties:
        id: { type: string }
        role: { enum: [user, assistant] }
        parts: { type: array, items: { type: object, required: [type] } }

    # Other answers

    Receipt:
      type: object
      required: [outcome, conversationId, position]
      properties:
        outcome: { enum: [appended, duplicate] }
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        position: { $ref: "#/components/schemas/Position", description: A duplicate gets the position of the original. }
    Listing:
      type: object
      required: [conversationId, position, status, labels, messages, tokens, cost, activeAt, recordedAt]
      properties:
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        position: { $ref: "#/components/schemas/Position" }
        status: { $ref: "#/components/schemas/Status" }
        labels: { $ref: "#/components/schemas/Labels" }
        title: { type: string, description: "The label `title`, or else the start of the first user's message." }
        messages: { $ref: "#/components/schemas/Count" }
        tokens: { $ref: "#/components/schemas/Tokens" }
        cost: { type: number }
        activeAt: { $ref: "#/components/schemas/Timestamp", description: "The time of its last event, apart from labels and other upkeep." }
        recordedAt: { $ref: "#/components/schemas/Timestamp", description: When the store last wrote to it. }
        damage: { type: string, description: "Why it cannot be read. Its labels are then unknown, so every filter lists it." }
    Description:
      type: object
      required: [conversationId, position, head, status, labels, title, messages, tokens, cost, openRuns]
      properties:
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        position: { $ref: "#/components/schemas/Count" }
        head: { $ref: "#/components/schemas/Hash", description: The end of its hash chain. }
        status: { $ref: "#/components/schemas/Status" }
        labels: { $ref: "#/components/schemas/Labels" }
        title: { type: [string, "null"] }
        messages: { $ref: "#/components/schemas/Count" }
        tokens: { $ref: "#/components/schemas/Tokens" }
        cost: { type: number }
        openRuns:
          type: array
          items:
            type: object
            required: [runId, awaitsIntervention, openMessages, pendingCalls]
            properties:
              runId: { $ref: "#/components/schemas/Uuid" }
              awaitsIntervention: { type: boolean }
              openMessages: { $ref: "#/components/schemas/Strings" }
              pendingCalls: { $ref: "#/components/schemas/Strings" }
    Hit:
      type: object
      required: [conversationId, messageId, position, snippet]
      properties:
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        messageId: { type: string }
        position: { $ref: "#/components/schemas/Position" }
        inTitle: { const: true, description: "It is the conversation's title. The ID and the position are those of the event that set it." }
        snippet: { type: string, description: Plain text from the message. Escape it before you put it in a page. }
    Item:
      type: object
      required: [position, format, value]
      properties:
        position: { $ref: "#/components/schemas/Position" }
        format: { type: string, description: "A provider's, a framework's, or `transcript` if it was never given whole." }
        value: { description: The message. }
        redacted: { const: true, description: A secret was masked in it. }
    StateEntry:
      type: object
      required: [key, value, position]
      properties: { key: { type: string }, value: {}, position: { $ref: "#/components/schemas/Position" } }
    OpenCall:
      type: object
      required: [id, name, input, messageId, position]
      properties:
        id: { type: string }
        name: { type: string }
        input: {}
        approval: { $ref: "#/components/schemas/Approval" }
        messageId: { type: string }
        runId: { $ref: "#/components/schemas/Uuid" }
        position: { $ref: "#/components/schemas/Position" }
        occurrence: { $ref: "#/components/schemas/Occurrence" }
    Occurrence: { type: integer, minimum: 0, description: "Which call it is, if one message made several with its ID." }
    Context:
      type: object
      description: The messages have their provider's own shapes.
      properties:
        messages: { type: array, items: { type: object }, description: "For `openai`, `openai-compatible` and `anthropic`." }
        system: { type: [string, array], description: For `anthropic`. }
        input: { type: array, items: { type: object }, description: For `openai-responses`. }
        instructions: { type: string, description: For `openai-responses`. }
        contents: { type: array, items: { type: object }, description: For `gemini`. }
        systemInstruction: { type: [object, string], description: For `gemini`. }
        repairs:
          type: array
          description: What was changed so that the provider accepts the history.
          items:
            type: object
            required: [kind, position, message]
            properties:
              kind: { type: string, examples: [unanswered-call] }
              position: { $ref: "#/components/schemas/Count" }
              message: { type: string }
        pending:
          type: array
          description: The calls whose final result is still to come.
          items:
            type: object
            required: [id, name, position]
            properties:
              id: { type: string }
              name: { type: string }
              runId: { $ref: "#/components/schemas/Uuid" }
              position: { $ref: "#/components/schemas/Position" }
        tokens: { $ref: "#/components/schemas/Count", description: "With `maxTokens`, what the history takes." }
    Timeline:
      type: object
      required: [conversationId, status, events]
      properties:
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        status: { $ref: "#/components/schemas/Status" }
        runId: { $ref: "#/components/schemas/Uuid", description: The run of the latest event that has one. }
        events: { type: array, items: { $ref: "#/components/schemas/TimelineEvent" } }
    TimelineEvent:
      type: object
      required: [kind, eventId, runId]
      properties:
        kind: { type: string }
        eventId: { $ref: "#/components/schemas/Uuid" }
        runId: { $ref: "#/components/schemas/Uuid" }
      oneOf:
        - properties: { kind: { const: run-started }, agentId: { type: string } }
        - properties: { kind: { const: run-progress }, code: { type: string } }
        - properties:
            kind: { const: intervention-requested }
            interventionId: { type: string }
            allowed: { $ref: "#/components/schemas/Strings" }
            expiresAt: { $ref: "#/components/schemas/Timestamp" }
        - properties: { kind: { const: cancellation-requested } }
        - properties: { kind: { const: run-finished }, status: { $ref: "#/components/schemas/Status" }, reasonCode: { type: string } }
        - properties:
            kind: { const: tool-status }
            toolCallId: { type: string }
            receiptState: { type: string }
            reasonCode: { type: string }
        - properties: { kind: { enum: [message-started, message-finished] }, messageId: { type: string } }
        - properties: { kind: { const: message-failed }, messageId: { type: string }, reasonCode: { type: string } }
        - properties: { kind: { enum: [text-delta, reasoning-delta] }, messageId: { type: string }, text: { type: string } }
        - properties:
            kind: { enum: [tool-call, tool-result] }
            messageId: { type: string }
            toolCallId: { type: string }
            toolName: { type: string }
            projectedInput: {}
            projectedResult: {}
            isError: { type: boolean }
    Anchor:
      type: object
      required: [conversationId, position, head]
      properties:
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        position: { $ref: "#/components/schemas/Position" }
        head: { $ref: "#/components/schemas/Hash" }
    Proof:
      type: object
      required: [conversationId, position, head, start, steps]
      properties:
        conversationId: { $ref: "#/components/schemas/ConversationId" }
        position: { $ref: "#/components/schemas/Position" }
        head: { $ref: "#/components/schemas/Hash" }
        start:
          type: object
          required: [position, head]
          properties:
            position: { $ref: "#/components/schemas/Count" }
            head: { $ref: "#/components/schemas/Hash" }
        steps:
          type: array
          description: One for each position after `start`, with either the line or its hash.
          items:
            type: object
            properties: { line: { type: string }, sha256: { $ref: "#/components/schemas/Hash" } }
    AuditReport:
      type: object
      required: [ok, conversations, events, problems, erased, notes]
      properties:
        ok: { type: boolean }
        conversations: { $ref: "#/components/schemas/Count" }
        events: { $ref: "#/components/schemas/Count" }
        problems:
          type: array
          items:
            type: object
            required: [message]
            properties:
              conversationId: { $ref: "#/components/schemas/ConversationId" }
              position: { $ref: "#/components/schemas/Count" }
              message: { type: string }
        erased: { $ref: "#/components/schemas/ConversationIds" }
        notes: { $ref: "#/components/schemas/Strings", description: "What is worth knowing and no damage." }
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code: { type: string, description: "The cause, for programs.", examples: [position_conflict] }
            message: { type: string, description: "The cause, for people. Its wording may change." }
            index: { $ref: "#/components/schemas/Count", description: "Which event of the request is at fault, from 0." }
            field: { type: string, description: The path of the field at fault. }
            position: { $ref: "#/components/schemas/Count", description: "After `position_conflict`, where the conversation is." }
