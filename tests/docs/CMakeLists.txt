add_executable(docs_test docs_test.cpp page.cpp)
target_link_libraries(docs_test PRIVATE test_support)
add_dependencies(docs_test examples)

add_test(NAME docs COMMAND docs_test --test-case-exclude=DOC_PAGE*)

add_test(NAME docs.reference
         COMMAND sh -c [["$0" "$1/examples" reference && diff -ru "$1/docs/reference" reference]]
                 $<TARGET_FILE:write_reference> "${PROJECT_SOURCE_DIR}")

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/*.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages)
  cmake_path(GET page STEM name)
  add_test(NAME docs.${name} COMMAND docs_test --test-case=DOC_PAGE*)
  set_tests_properties(docs.${name} PROPERTIES ENVIRONMENT "DOC_PAGE=${page}")
endforeach()
